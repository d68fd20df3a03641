"""Puts PyTorch on the CPU in place of chord's launches, so that all up to their checks runs with no GPU."""

import pytest
import torch

import reference
from chord_kernels import _launch, _native


def _unpacked(data, n, k):
    """Views of the words and scales, which here lie one after the other in each expert's slice."""
    words, scale = data[:, : n * k // 2], data[:, n * k // 2 : n * k * 9 // 16]
    return words.view(torch.int32).unflatten(1, (n, -1)), scale.view(torch.bfloat16).unflatten(1, (n, -1))


def _unpacked_fp4(data, n, k, traits):
    """Likewise, and after them NVFP4's global scales."""
    words, rest = data[:, : n * k // 2].view(torch.int32).unflatten(1, (n, -1)), data[:, n * k // 2 :]
    if _native.formats()[int(traits[0])] == "mxfp4":
        return words, rest[:, : n * k // 32].unflatten(1, (n, -1))
    scale, global_scale = rest[:, : n * k // 16], rest[:, n * k // 16 :][:, : 4 * n]
    return words, scale.view(torch.float8_e4m3fn).unflatten(1, (n, -1)), global_scale.view(torch.float32)


def pack(out, words, scale, n, k, gated, traits, is_words, group, bias, global_scale, interleaved):
    assert (bias, interleaved) == (None, False)
    if traits is not None:
        if len(faults := (scale == 255).nonzero()):
            raise ValueError(f"scales{faults[0].tolist()} is 255")
        for place, values in zip(
            _unpacked_fp4(out, n, k, traits), (words, scale, global_scale), strict=False
        ):
            place.copy_(values.view(place.dtype))
        return
    if len(faults := (~scale.isfinite()).nonzero()):
        raise ValueError(f"scales{faults[0].tolist()} is {scale[tuple(faults[0])].item()}")
    for place, values in zip(
        _unpacked(out, n, k), (words, scale.repeat_interleave(group // 32, -1)), strict=True
    ):
        place.copy_(values)


def _multiply(out, x, data, n, k, experts):
    result = reference.gemm(x.view(-1, k), *_unpacked(data, n, k), experts)
    out.view_as(result)[experts >= 0] = result[experts >= 0]


def indexed(
    out, x, data, n, k, gated, traits, sorted_ids, expert_ids, num_tokens_padded, top_k, block_m, *options
):
    ids = sorted_ids[: num_tokens_padded.item()].long()
    experts = torch.full((len(out) + 1,), -1)
    experts[ids] = expert_ids.repeat_interleave(block_m)[: len(ids)].long()
    _multiply(out, x.repeat_interleave(top_k, 0), data, n, k, experts[:-1])


def contiguous(out, x, data, n, k, gated, traits, m_indices, offsets, *options):
    rows = torch.arange(len(x))
    experts = torch.where(rows < offsets[-1], torch.searchsorted(offsets, rows, right=True) - 1, -1)
    _multiply(out, x, data, n, k, experts)


def _masked_experts(rows, masked_m):
    row, max_m = torch.arange(rows), rows // len(masked_m)
    return torch.where(row % max_m < masked_m[row // max_m], row // max_m, -1)


def masked(out, x, data, n, k, gated, traits, masked_m, *options):
    _multiply(out, x, data, n, k, _masked_experts(len(x), masked_m))


def moe(
    out, x, w13, w2, n, k, hidden, width, w13_traits, w2_traits, topk_ids, topk_weights, expert_map, *options
):
    local_ids = torch.where(topk_ids < 0, -1, expert_map[topk_ids])
    if w13_traits is not None:
        weights = _unpacked_fp4(w13, n, k, w13_traits), _unpacked_fp4(w2, hidden, width, w2_traits)
        out.copy_(reference.general_moe(x, *weights, local_ids, topk_weights, w13_traits[2:]))
        return
    weights = _unpacked(w13, 2 * width, hidden), _unpacked(w2, hidden, width)
    out.copy_(reference.moe(x, *weights, local_ids, topk_weights))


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
