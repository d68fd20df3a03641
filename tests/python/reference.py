"""Plain PyTorch: generated weights, the routing helpers of a serving engine, and a whole MoE layer."""

import math

import torch


def random_weights(experts, n, k, device, seed=0, group=32, least_code=0, dtype=torch.bfloat16, zeros=False):
    """A checkpoint's int32 words, their scales and any zero points."""
    generator = torch.Generator(device).manual_seed(seed)
    words = torch.zeros(experts, n, k // 8, dtype=torch.int32, device=device)
    for nibble in range(8):
        codes = torch.randint(
            least_code, 16, words.shape, generator=generator, dtype=torch.int32, device=device
        )
        words |= codes << 4 * nibble
    scale = (1 + torch.rand(experts, n, k // group, generator=generator, device=device)) / (6 * k**0.5)
    if not zeros:
        return words, scale.to(dtype)
    points = torch.randint(16, scale.shape, generator=generator, dtype=torch.uint8, device=device)
    return words, scale.to(dtype), points


def codes_of(words):
    return torch.stack([words >> 4 * nibble & 15 for nibble in range(8)], -1).flatten(-2)


def words_of(codes):
    return sum(codes[..., nibble::8].int() << 4 * nibble for nibble in range(8)).int()


def random_fp4_weights(weights, experts, n, k, device, seed=0):
    """Words and scales, and for NVFP4 a global scale for each channel, which differs between the halves."""
    words, share = random_weights(experts, n, k, device, seed, 32 if weights == "mxfp4" else 16)
    if weights == "mxfp4":
        return words, (share.view(torch.int16) % 3 + round(124 - math.log2(k) / 2)).byte()
    halves = (1 + torch.arange(2 * experts, device=device).view(experts, 2).add(seed) % 3) / 2048
    return (
        words,
        (share * 1024 * k**0.5).to(torch.float8_e4m3fn),
        halves.repeat_interleave(n // 2, 1) / k**0.5,
    )


def dequantised(words, scale, third=None):
    """The type of the scales tells the format. `third` is INT4's zero points, or NVFP4's global scales.

    FP32 scales stand for INT4 that is rounded to E4M3.
    """
    codes = codes_of(words).unflatten(-1, (scale.shape[-1], -1))
    if scale.dtype == torch.float32:
        fraction, exponent = torch.frexp((codes - 8) * scale[..., None])
        return torch.ldexp(fraction.to(torch.float8_e4m3fn).float(), exponent).flatten(-2)
    if scale.element_size() == 2:
        return ((codes - (8 if third is None else third[..., None])) * scale[..., None]).float().flatten(-2)
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device=words.device)
    scale = 2.0 ** (scale.int() - 127) if third is None else scale.float() * third[..., None]
    return (torch.cat([sizes, -sizes])[codes] * scale[..., None]).flatten(-2)


def quantised(x, group=None):
    """E4M3 rows and their scales: one for each row, or for each `group` of a row."""
    values = x.float() if group is None else x.float().unflatten(-1, (-1, group))
    scale = (values.abs().amax(-1) / 448).clamp(min=torch.finfo(torch.float32).tiny)
    return (values * scale.reciprocal()[..., None]).to(torch.float8_e4m3fn).view(x.shape), scale


def requantised(x, x_scale):
    """E4M3 rows with one scale each. A row that has a scale for each group keeps its largest value's."""
    if x_scale is None:
        return quantised(x)
    values = values_of(x, x_scale)
    sizes = values.view(*x_scale.shape, -1).abs().amax(-1)
    scale = x_scale.gather(-1, sizes.argmax(-1, keepdim=True)).clamp(min=torch.finfo(torch.float32).tiny)
    return (values / scale).clamp(-448, 448).to(torch.float8_e4m3fn), scale[..., 0]


def reordered(x):
    """E4M3 rows, as INT4 in groups of 32 takes them."""
    return x.view(torch.uint8).unflatten(-1, (-1, 4, 8, 4)).transpose(-2, -3).flatten(-4)


def in_own_order(x):
    if x.dtype != torch.uint8:
        return x
    return x.unflatten(-1, (-1, 8, 4, 4)).transpose(-2, -3).flatten(-4).view(torch.float8_e4m3fn)


def values_of(x, x_scale):
    """Of FP8 rows, in FP32. Rows with no scales stay as they are."""
    if x_scale is None:
        return x
    return (in_own_order(x).float().view(x_scale.numel(), -1) * x_scale.reshape(-1, 1)).view(x.shape)


def in_fp8(x):
    return values_of(*quantised(x))


def stored_weights(tensors):
    """The arguments of `dequantised`, from a projection's tensors by their names in a checkpoint."""
    if "qweight" in tensors:
        codes, zeros = (
            codes_of(tensors[name]).unflatten(-1, (-1, 2, 4)).mT.flatten(-3).mT
            for name in ("qweight", "qzeros")
        )
        return words_of(codes), tensors["scales"].mT, zeros
    if "weight_scale_inv" in tensors:
        return words_of(codes_of(tensors["weight"].view(torch.int32)) + 8 & 15), tensors["weight_scale_inv"]
    words = tensors.get("weight_packed", tensors.get("weight")).view(torch.int32)
    divisor = tensors.get("weight_global_scale")
    return words, tensors["weight_scale"], *([] if divisor is None else [1 / divisor])


def _output_type(x):
    return torch.float16 if x.dtype == torch.float16 else torch.bfloat16


def gemm(x, *arguments):
    """After `x` come the arguments of `dequantised`, and each row's expert. Rows of expert -1 are zero."""
    *weights, expert_of_row = arguments
    out = x.new_zeros(len(x), weights[0].shape[1], dtype=_output_type(x))
    for expert in expert_of_row[expert_of_row >= 0].unique().tolist():
        rows = expert_of_row == expert
        out[rows] = (x[rows].float() @ dequantised(*(part[expert] for part in weights)).T).to(out.dtype)
    return out


def silu_mul(x):
    gate, up = x.float().chunk(2, -1)
    return (torch.nn.functional.silu(gate) * up).to(x.dtype)


def moe(x, w13, w2, local_ids, topk_weights, fp8=False):
    routes, rows = local_ids.flatten(), in_fp8 if fp8 else torch.clone
    hidden = silu_mul(gemm(rows(x).repeat_interleave(local_ids.shape[1], 0), *w13, routes))
    down = gemm(rows(hidden), *w2, routes).view(*local_ids.shape, -1)
    return (
        torch.where(local_ids[..., None] < 0, 0, down.float() * topk_weights[..., None]).sum(1).to(down.dtype)
    )


def activated(sums, function=0, limit=0, up_limit=0, alpha=0, offset=0):
    """By the fields of chord_activation, with the gates first."""
    if function == 3:
        return sums.relu().square()
    gate, up = sums.chunk(2, -1)
    if function == 2:
        return torch.nn.functional.gelu(gate, approximate="tanh") * up
    if function == 1:
        return limit * (gate / limit).tanh() * gate.sigmoid() * up_limit * (up / up_limit).tanh()
    if limit:
        gate, up = gate.clamp(max=limit), up.clamp(-limit, limit)
    return gate * ((alpha or 1) * gate).sigmoid() * (up + offset)


def general_moe(x, w13, w2, local_ids, topk_weights, activation=(), biases=(None, None), fp8=False):
    """For small layers in any format: every expert sees every token. `fp8` may have a flag for each GEMM."""
    first, second = (0 if bias is None else bias[:, None] for bias in biases)
    dtype, flags = _output_type(x), fp8 if isinstance(fp8, tuple) else (fp8, fp8)
    inputs, rows = (in_fp8 if flag else torch.Tensor.float for flag in flags)
    between = activated(inputs(x) @ dequantised(*w13).mT + first, *activation).to(dtype)
    outputs = (rows(between) @ dequantised(*w2).mT + second).to(dtype)
    chosen = outputs[local_ids, torch.arange(len(x), device=x.device)[:, None]]
    return torch.where(local_ids[..., None] < 0, 0, chosen * topk_weights[..., None]).sum(1).to(dtype)


def adapted_moe(x, w13, w2, local_ids, topk_weights, products, activation=(), biases=(None, None)):
    """`products(projection, rows)` gives what the adapters add, for [experts, tokens, k] rows."""
    first, second = (0 if bias is None else bias[:, None] for bias in biases)
    rows = x.float().expand(len(w13[0]), -1, -1)
    between = (
        activated(rows @ dequantised(*w13).mT + first + products(0, rows), *activation).to(x.dtype).float()
    )
    outputs = between @ dequantised(*w2).mT + second + products(1, between)
    chosen = outputs[local_ids, torch.arange(len(x), device=x.device)[:, None]]
    return torch.where(local_ids[..., None] < 0, 0, chosen * topk_weights[..., None]).sum(1)


def align_by_adapter(ids, slots, experts, block_size, sorted_ids, expert_ids, counts, most_slots):
    """Writes a row of each result for each slot. `slots` has each token's."""
    for slot in range(most_slots):
        routes, labels, (count,) = align(torch.where(slots[:, None] == slot, ids, -1), experts, block_size)
        sorted_ids.view(most_slots, -1)[slot, :count] = routes[:count]
        expert_ids.view(most_slots, -1)[slot, : count // block_size] = labels[: count // block_size]
        counts[slot] = count


def add_lora_products(output, rows, a_stacks, b_stacks, routes, factors):
    """`routes` has each (route, slot, expert). With `factors`, each route has a row of its own."""
    for route, slot, expert in routes:
        if slot >= 0 and expert >= 0:
            row = rows[route // output.shape[1] if factors is None else route].float()
            pairs = zip(a_stacks, b_stacks, strict=True)
            product = torch.cat([b[slot, expert].float() @ (a[slot, expert].float() @ row) for a, b in pairs])
            output.flatten(0, 1)[route] += product * (1 if factors is None else factors.flatten()[route])


def route(logits, top_k, bias=None, scale=1, softmax=False, normalize=True, padding=None):
    """The ids and the weights, for finite logits."""
    scores = logits.double().softmax(-1) if softmax else logits.double().sigmoid()
    ids = (scores if bias is None else scores + bias).argsort(descending=True, stable=True)[:, :top_k]
    weights = scores.gather(1, ids)
    weights = scale * (weights / (weights.sum(1, keepdim=True) + 1e-20) if normalize else weights)
    if padding is not None:
        ids[padding], weights[padding] = -1, 0
    return ids.int().contiguous(), weights.float()


def assert_close(got, want, tolerance=2**-7):
    """Each value, against itself and the typical size of its row."""
    assert got.shape == want.shape
    got, want = got.float(), want.float()
    allowed = tolerance * (want.abs() + want.square().mean(-1, keepdim=True).sqrt())
    assert ((got - want).abs() <= allowed).all(), (
        f"off by {((got - want).abs() / allowed).nan_to_num().max()}"
    )


def assert_rows_close(got, want, tolerance):
    """Each row as a whole. In an FP8 layer, a last bit between the GEMMs can move one value by an eighth."""
    assert got.shape == want.shape
    error, allowed = (got.float() - want.float()).norm(dim=-1), tolerance * want.float().norm(dim=-1)
    assert (error <= allowed).all(), f"off by {(error / allowed).nan_to_num().max()}"


def sort_routes(local_ids, experts):
    """The routes in order of their experts, remote ones last; and where each expert starts.

    Like all below, it never reads a count on the host, so a CUDA graph can capture it.
    """
    keys, order = torch.where(local_ids < 0, experts, local_ids).flatten().long().sort(stable=True)
    return keys, order, torch.searchsorted(keys, torch.arange(experts + 1, device=keys.device))


def align(local_ids, experts, block):
    """sorted_ids, expert_ids and num_tokens_padded, as vLLM's moe_align_block_size gives them."""
    keys, order, offsets = sort_routes(local_ids, experts)
    routes, device = len(order), keys.device
    ends = ((offsets.diff() + block - 1) // block * block).cumsum(0)
    starts = torch.cat([ends.new_zeros(1), ends])
    blocks = (routes + experts * (block - 1)) // block + 1
    sorted_ids = torch.full((blocks * block,), routes, device=device)
    slots = starts[keys] + torch.arange(routes, device=device) - offsets[keys]
    sorted_ids.scatter_(0, slots, torch.where(keys < experts, order, routes))
    expert_ids = torch.searchsorted(ends, torch.arange(blocks, device=device) * block, right=True)
    return sorted_ids.int(), torch.where(expert_ids < experts, expert_ids, -1).int(), ends[-1:].int()
