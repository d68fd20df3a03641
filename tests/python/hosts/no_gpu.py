"""Puts PyTorch on the CPU in place of chord's launches, so that all up to their checks runs with no GPU."""

import pytest
import torch

import reference
from chord_kernels import _launch, _native


def _unpacked(data, n, k, traits):
    """Views of the words, the scales and NVFP4's global scales, which here lie one after the other in each
    expert's slice."""
    words, rest = data[:, : n * k // 2].view(torch.int32).unflatten(1, (n, -1)), data[:, n * k // 2 :]
    weights = _native.formats()[int(traits[0]) if traits else 0]
    if weights == "mxfp4":
        return words, rest[:, : n * k // 32].unflatten(1, (n, -1))
    scale, global_scale = rest[:, : n * k // 16], rest[:, n * k // 16 :][:, : 4 * n]
    if weights == "int4":
        return words, scale.view(torch.bfloat16).unflatten(1, (n, -1))
    return words, scale.view(torch.float8_e4m3fn).unflatten(1, (n, -1)), global_scale.view(torch.float32)


def _bias(data, n, traits):
    """A view of the end of each slice, or None."""
    return data[:, -4 * n :].view(torch.float32) if traits and traits[1] else None


def _activation(traits):
    return traits[2:] if traits else ()


def pack(out, words, scale, n, k, gated, traits, is_words, group, bias, global_scale, interleaved):
    if len(faults := (scale == 255 if scale.dtype == torch.uint8 else ~scale.isfinite()).nonzero()):
        raise ValueError(f"scales{faults[0].tolist()} is {scale[tuple(faults[0])].item()}")
    rows = torch.arange(n).view(-1, 2).T.flatten() if interleaved else torch.arange(n)
    sources = words, scale.repeat_interleave(max(group // 32, 1), -1), global_scale
    for place, values in zip(_unpacked(out, n, k, traits), sources, strict=False):
        place.copy_(values[:, rows].view(place.dtype))
    if bias is not None:
        _bias(out, n, traits).copy_(bias[:, rows])


def _multiply(out, x, data, n, k, gated, traits, experts):
    weights, bias, x = _unpacked(data, n, k, traits), _bias(data, n, traits), x.view(-1, k)
    for expert in experts[experts >= 0].unique().tolist():
        sums = x[experts == expert].float() @ reference.dequantised(*(part[expert] for part in weights)).T
        sums += 0 if bias is None else bias[expert]
        if gated or any(_activation(traits)):
            sums = reference.activated(sums, *_activation(traits))
        out.view(len(x), -1)[experts == expert] = sums.bfloat16()


def indexed(
    out, x, data, n, k, gated, traits, sorted_ids, expert_ids, num_tokens_padded, top_k, block_m, *options
):
    ids = sorted_ids[: num_tokens_padded.item()].long()
    experts = torch.full((len(out) + 1,), -1)
    experts[ids] = expert_ids.repeat_interleave(block_m)[: len(ids)].long()
    _multiply(out, x.repeat_interleave(top_k, 0), data, n, k, gated, traits, experts[:-1])


def contiguous(out, x, data, n, k, gated, traits, m_indices, offsets, *options):
    rows = torch.arange(len(x))
    experts = torch.where(rows < offsets[-1], torch.searchsorted(offsets, rows, right=True) - 1, -1)
    _multiply(out, x, data, n, k, gated, traits, experts)


def _masked_experts(rows, masked_m):
    row, max_m = torch.arange(rows), rows // len(masked_m)
    return torch.where(row % max_m < masked_m[row // max_m], row // max_m, -1)


def masked(out, x, data, n, k, gated, traits, masked_m, *options):
    _multiply(out, x, data, n, k, gated, traits, _masked_experts(x.numel() // k, masked_m))


def moe(
    out, x, w13, w2, n, k, hidden, width, w13_traits, w2_traits, topk_ids, topk_weights, expert_map, *options
):
    local_ids = topk_ids if expert_map is None else torch.where(topk_ids < 0, -1, expert_map[topk_ids])
    weights = _unpacked(w13, n, k, w13_traits), _unpacked(w2, hidden, width, w2_traits)
    if w13_traits is None:
        out.copy_(reference.moe(x, *weights, local_ids, topk_weights))
        return
    biases = _bias(w13, n, w13_traits), _bias(w2, hidden, w2_traits)
    out.copy_(reference.general_moe(x, *weights, local_ids, topk_weights, _activation(w13_traits), biases))


def map_rows(out, x, silu_mul, scatter, masked_m, valid_rows):
    targets = torch.arange(len(x))[:, None] if scatter is None else scatter.long()
    wanted = (targets >= 0) & (targets < (len(out) if valid_rows is None else valid_rows))
    if masked_m is not None:
        wanted &= _masked_experts(len(x), masked_m)[:, None] >= 0
    out[targets[wanted]] = (reference.silu_mul(x) if silu_mul else x)[wanted.nonzero()[:, 0]]


def _after_the_checks(substitute):
    def launch(*arguments):
        with pytest.raises(ValueError, match="must be on a GPU"):
            getattr(_native, substitute.__name__)(*arguments)
        substitute(*arguments)

    return launch


def install():
    for substitute in (pack, indexed, contiguous, masked, moe, map_rows):
        setattr(_launch, substitute.__name__, _after_the_checks(substitute))
    _native.describe_device = lambda: ("CPU", "sm90", True)
    _native.entry_of = lambda *problem: ("", False)
