"""The launches, on checked tensors: directly, or as custom operators while PyTorch traces."""

import functools
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, cast

import torch
from torch import Tensor

from chord_kernels import _native

P = ParamSpec("P")
Launch = Callable[Concatenate[Tensor, P], None]


def _operator(launch: Launch[P]) -> Launch[P]:
    """Runs `launch` on the GPU of `out`. PyTorch's dispatcher would take longer than the launch itself."""

    call: Callable[..., None] = launch

    @functools.wraps(launch)
    def on_device(*arguments: Any) -> None:
        out = arguments[0]
        if out.get_device() == torch._C._cuda_getDevice():
            call(*arguments)
        else:
            with torch.cuda.device(out.device):
                call(*arguments)

    traced = torch.library.custom_op(f"chord::{launch.__name__}", on_device, mutates_args=["out"])
    traced.register_fake(lambda *arguments: None)

    def dispatch(*arguments: Any) -> None:
        tracing = torch.compiler.is_compiling() or type(arguments[0]) is not Tensor
        (traced if tracing else on_device)(*arguments)

    return cast(Launch[P], dispatch)


def _stream(tensor: Tensor) -> int:
    return torch._C._cuda_getCurrentRawStream(tensor.get_device())


def _address(tensor: Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()


def _weights(data: Tensor, n: int, k: int, gated: bool) -> "_native.Weights":
    return (data.data_ptr(), data.numel(), data.shape[0], n, k, gated)


def _call(
    out: Tensor, x: Tensor, weights: Tensor, gated: bool, batch_invariant: bool, sm_limit: int
) -> "_native.Call":
    packed = _weights(weights, out.shape[-1] * (2 if gated else 1), x.shape[-1], gated)
    return (packed, x.data_ptr(), out.data_ptr(), _stream(out), batch_invariant, sm_limit)


@_operator
def pack(out: Tensor, codes: Tensor, words: bool, scale: Tensor, k: int, gated: bool) -> None:
    _, n, groups = scale.shape
    _native.pack(
        _weights(out, n, k, gated), codes.data_ptr(), words, scale.data_ptr(), k // groups, _stream(out)
    )


@_operator
def indexed(
    out: Tensor,
    x: Tensor,
    weights: Tensor,
    sorted_ids: Tensor,
    expert_ids: Tensor,
    num_tokens_padded: Tensor,
    top_k: int,
    block_m: int,
    expected_rows: int,
    gated: bool,
    batch_invariant: bool,
    sm_limit: int,
) -> None:
    _native.indexed(
        _call(out, x, weights, gated, batch_invariant, sm_limit),
        x.shape[0],
        top_k,
        block_m,
        sorted_ids.data_ptr(),
        sorted_ids.numel(),
        expert_ids.data_ptr(),
        expert_ids.numel(),
        num_tokens_padded.data_ptr(),
        expected_rows,
    )


@_operator
def contiguous(
    out: Tensor,
    x: Tensor,
    weights: Tensor,
    m_indices: Tensor | None,
    offsets: Tensor | None,
    expected_rows: int,
    gated: bool,
    batch_invariant: bool,
    sm_limit: int,
) -> None:
    wide = offsets is not None and offsets.dtype == torch.int64
    _native.contiguous(
        _call(out, x, weights, gated, batch_invariant, sm_limit),
        x.shape[0],
        _address(m_indices),
        0 if wide else _address(offsets),
        _address(offsets) if wide else 0,
        expected_rows,
    )


@_operator
def masked(
    out: Tensor,
    x: Tensor,
    weights: Tensor,
    masked_m: Tensor,
    expected_m: int,
    gated: bool,
    batch_invariant: bool,
    sm_limit: int,
) -> None:
    max_m = x.numel() // (x.shape[-1] * weights.shape[0])
    _native.masked(
        _call(out, x, weights, gated, batch_invariant, sm_limit), max_m, masked_m.data_ptr(), expected_m
    )


@_operator
def moe(
    out: Tensor,
    x: Tensor,
    w13: Tensor,
    w2: Tensor,
    width: int,
    topk_ids: Tensor,
    topk_weights: Tensor,
    expert_map: Tensor | None,
    expected_rows: int,
    batch_invariant: bool,
    sm_limit: int,
) -> None:
    tokens, hidden = x.shape
    scratch = torch.empty(
        _native.scratch_bytes(topk_ids.numel(), hidden, width), dtype=torch.uint8, device=out.device
    )
    _native.moe(
        (
            _weights(w13, 2 * width, hidden, True),
            x.data_ptr(),
            out.data_ptr(),
            _stream(out),
            batch_invariant,
            sm_limit,
        ),
        _weights(w2, hidden, width, False),
        tokens,
        topk_ids.shape[1],
        topk_ids.data_ptr(),
        topk_ids.dtype == torch.int64,
        topk_weights.data_ptr(),
        _address(expert_map),
        0 if expert_map is None else expert_map.numel(),
        expected_rows,
        scratch.data_ptr(),
    )


@_operator
def map_rows(
    out: Tensor,
    x: Tensor,
    silu_mul: bool,
    scatter: Tensor | None,
    masked_m: Tensor | None,
    valid_rows: Tensor | None,
) -> None:
    rows = x.shape[0]
    _native.map_rows(
        x.data_ptr(),
        out.data_ptr(),
        rows,
        out.shape[0],
        out.shape[1],
        silu_mul,
        _address(scatter),
        0 if scatter is None else scatter.shape[1],
        _address(masked_m),
        0 if masked_m is None else rows // masked_m.numel(),
        _address(valid_rows),
        _stream(out),
    )
