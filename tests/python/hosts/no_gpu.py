"""Puts PyTorch on the CPU in place of chord's launches, so that all up to their checks runs with no GPU."""

import pytest
import torch

import reference
from chord_kernels import _launch, _native

_sources = {}


def pack(out, words, scale, *options):
    _sources[out.data_ptr()] = (words.detach(), scale.detach())


def _multiply(out, x, data, experts):
    result = reference.gemm(x.view(-1, x.shape[-1]), *_sources[data.data_ptr()], experts)
    out.view_as(result)[experts >= 0] = result[experts >= 0]


def indexed(out, x, data, n, k, gated, sorted_ids, expert_ids, num_tokens_padded, top_k, block_m, *options):
    ids = sorted_ids[: num_tokens_padded.item()].long()
    experts = torch.full((len(out) + 1,), -1)
    experts[ids] = expert_ids.repeat_interleave(block_m)[: len(ids)].long()
    _multiply(out, x.repeat_interleave(top_k, 0), data, experts[:-1])


def contiguous(out, x, data, n, k, gated, m_indices, offsets, *options):
    rows = torch.arange(len(x))
    _multiply(
        out, x, data, torch.where(rows < offsets[-1], torch.searchsorted(offsets, rows, right=True) - 1, -1)
    )


def _masked_experts(rows, masked_m):
    row, max_m = torch.arange(rows), rows // len(masked_m)
    return torch.where(row % max_m < masked_m[row // max_m], row // max_m, -1)


def masked(out, x, data, n, k, gated, masked_m, *options):
    _multiply(out, x, data, _masked_experts(len(x), masked_m))


def moe(out, x, w13, w2, hidden, width, topk_ids, topk_weights, expert_map, *options):
    sources = (_sources[data.data_ptr()] for data in (w13, w2))
    out.copy_(reference.moe(x, *sources, expert_map[topk_ids], topk_weights))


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
