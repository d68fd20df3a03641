"""Puts PyTorch on the CPU in place of chord's launches, so that all up to their checks runs with no GPU."""

import pytest
import torch

import reference
from chord_kernels import _launch, _native


def _format(traits):
    return _native.formats()[int(traits[0]) if traits else 0]


def _places(data, n, k, traits):
    """Views of the words, the scales, and any zero points or global scales, which here lie one after the
    other in each expert's slice. Zero points are in words too, across the whole expert."""
    format, rest = _format(traits), data[:, n * k // 2 :]
    words = data[:, : n * k // 2].view(torch.int32).unflatten(1, (n, -1))
    if format.startswith("mxfp4"):
        return words, rest[:, : n * k // 32].unflatten(1, (n, -1))
    size = n * k // (64 if "-g128" in format else 16)
    scale, rest = rest[:, :size].unflatten(1, (n, -1)), rest[:, size:]
    if format == "nvfp4":
        return words, scale.view(torch.float8_e4m3fn), rest[:, : 4 * n].view(torch.float32)
    zeros = [rest[:, : size // 4].view(torch.int32)] if "-zeros" in format else []
    return words, scale.view(torch.float16 if format.endswith("-fp16") else torch.bfloat16), *zeros


def _unpacked(data, n, k, traits):
    words, scale, *third = _places(data, n, k, traits)
    if "-zeros" in _format(traits):
        return words, scale, reference.codes_of(*third).view(scale.shape)
    return words, scale, *third


def _bias(data, n, traits):
    """A view of the end of each slice, or None."""
    return data[:, -4 * n :].view(torch.float32) if traits and traits[1] else None


def _activation(traits):
    return traits[2:] if traits else ()


def pack(out, words, scale, n, k, gated, traits, is_words, group, bias, global_scale, interleaved, zeros):
    if len(faults := (scale == 255 if scale.dtype == torch.uint8 else ~scale.isfinite()).nonzero()):
        raise ValueError(f"scales{faults[0].tolist()} is {scale[tuple(faults[0])].item()}")
    rows = torch.arange(n).view(-1, 2).T.flatten() if interleaved else torch.arange(n)
    places = _places(out, n, k, traits)
    repeats = places[1].shape[-1] // scale.shape[-1]
    sources = [words[:, rows], scale[:, rows].repeat_interleave(repeats, -1)]
    if global_scale is not None:
        sources.append(global_scale[:, rows])
    if zeros is not None:
        sources.append(reference.words_of(zeros[:, rows].repeat_interleave(repeats, -1).flatten(1)))
    for place, values in zip(places, sources, strict=True):
        place.copy_(values.view(place.dtype))
    if bias is not None:
        _bias(out, n, traits).copy_(bias[:, rows])


def _multiply(out, x, data, n, k, gated, traits, experts):
    weights, bias, x = _unpacked(data, n, k, traits), _bias(data, n, traits), x.view(-1, k)
    for expert in experts[experts >= 0].unique().tolist():
        sums = x[experts == expert].float() @ reference.dequantised(*(part[expert] for part in weights)).T
        sums += 0 if bias is None else bias[expert]
        if gated or any(_activation(traits)):
            sums = reference.activated(sums, *_activation(traits))
        out.view(len(x), -1)[experts == expert] = sums.to(out.dtype)


def _masked_experts(rows, masked_m):
    row, max_m = torch.arange(rows), rows // len(masked_m)
    return torch.where(row % max_m < masked_m[row // max_m], row // max_m, -1)


def masked(out, x, data, n, k, gated, traits, masked_m, expected_m, batch_invariant, sm_limit, x_scale):
    x = reference.values_of(x, x_scale)
    _multiply(out, x, data, n, k, gated, traits, _masked_experts(x.numel() // k, masked_m))


def moe(out, x, w13, w2, n, k, hidden, width, w13_traits, w2_traits, topk_ids, topk_weights, expert_map,
        expected_rows, batch_invariant, sm_limit, x_scale):  # fmt: skip
    places = torch.arange(len(w13)) if expert_map is None else expert_map
    local_ids = torch.where((topk_ids < 0) | (topk_ids >= len(places)), -1, places[topk_ids % len(places)])
    weights = _unpacked(w13, n, k, w13_traits), _unpacked(w2, hidden, width, w2_traits)
    if w13_traits is None:
        out.copy_(reference.moe(x, *weights, local_ids, topk_weights))
        return
    biases = _bias(w13, n, w13_traits), _bias(w2, hidden, w2_traits)
    in_fp8 = _format(w13_traits).endswith("-fp8")
    x = reference.values_of(*reference.requantised(x, x_scale)) if in_fp8 else x
    settings = _activation(w13_traits), biases, (False, in_fp8)
    out.copy_(reference.general_moe(x, *weights, local_ids, topk_weights, *settings))


def quantize_rows(out, out_scale, x, x_scale, masked_m):
    rows, scale = reference.requantised(x, x_scale)
    if masked_m is not None:
        scale.view(-1)[_masked_experts(scale.numel(), masked_m) < 0] = torch.nan
    out.copy_(rows)
    out_scale.copy_(scale)


def moe_from_logits(out, ids, weights, x, w13, w2, n, k, hidden, width, w13_traits, w2_traits, logits, top_k,
                    expert_map, bias, padding, add, scale, softmax, normalize, expected_rows, batch_invariant,
                    sm_limit, x_scale):  # fmt: skip
    assert ids is weights is add is None
    layer = x, w13, w2, n, k, hidden, width, w13_traits, w2_traits
    routes = reference.route(logits, top_k, bias, scale, softmax, normalize, padding)
    moe(out, *layer, *routes, expert_map, expected_rows, batch_invariant, sm_limit, x_scale)


def _after_the_checks(substitute):
    def launch(*arguments):
        with pytest.raises(ValueError, match="must be on a GPU"):
            getattr(_native, substitute.__name__)(*arguments)
        substitute(*arguments)

    return launch


def install():
    for substitute in (pack, masked, moe, moe_from_logits, quantize_rows):
        setattr(_launch, substitute.__name__, _after_the_checks(substitute))
    _native.describe_device = lambda: ("CPU", "sm90", True)
    _native.entry_of = lambda *problem: ("", False)
