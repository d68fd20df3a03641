"""The binding's launches, which check their tensors: direct, or as custom operators while PyTorch traces."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from chord_kernels import _native

Launch = TypeVar("Launch", bound=Callable[..., None])


def _is_traced() -> bool:
    """Whether something records or rewrites PyTorch's operators, and so would miss a direct launch."""
    if torch._C._is_tracing():
        raise RuntimeError(
            "torch.jit.trace cannot record chord's operators: use torch.compile or torch.export"
        )
    return (
        torch._C._len_torch_dispatch_stack() > 0
        or torch._C._is_torch_function_mode_enabled()
        or torch._C._are_functorch_transforms_active()
    )


def _operator(launch: Launch, inputs: str, *also_written: str) -> Launch:
    """`inputs` is the schema of the arguments after `out`."""
    traced = torch.library.custom_op(
        f"chord::{launch.__name__}",
        lambda *arguments: launch(*arguments),
        mutates_args=["out", *also_written],
        schema=f"(Tensor(a!) out, {inputs}) -> ()",
    )
    traced.register_fake(lambda *arguments: None)

    def dispatch(*arguments: Any) -> None:
        # PyTorch's dispatcher would take longer than the launch itself.
        is_watched = torch.compiler.is_compiling() or type(arguments[0]) is not Tensor or _is_traced()
        (traced if is_watched else launch)(*arguments)

    return cast(Launch, dispatch)


_SHAPE = "SymInt n, SymInt k, bool gated, float[]? traits"
_GEMM = f"Tensor x, Tensor packed, {_SHAPE}"
_LAYER = (
    "Tensor x, Tensor w13, Tensor w2, SymInt n, SymInt k, SymInt hidden, SymInt width, "
    "float[]? w13_traits, float[]? w2_traits"
)
_OPTIONS = "SymInt expected_rows, bool batch_invariant, SymInt sm_limit, Tensor? x_scale"

pack = _operator(
    _native.pack,
    f"Tensor codes, Tensor scale, {_SHAPE}, bool words, SymInt group, "
    "Tensor? bias, Tensor? global_scale, bool interleaved, Tensor? zeros",
)
indexed = _operator(
    _native.indexed,
    f"{_GEMM}, Tensor sorted_ids, Tensor expert_ids, Tensor num_tokens_padded, "
    f"SymInt top_k, SymInt block_m, {_OPTIONS}",
)
contiguous = _operator(_native.contiguous, f"{_GEMM}, Tensor? m_indices, Tensor? offsets, {_OPTIONS}")
masked = _operator(_native.masked, f"{_GEMM}, Tensor masked_m, {_OPTIONS}")
moe = _operator(
    _native.moe, f"{_LAYER}, Tensor topk_ids, Tensor topk_weights, Tensor? expert_map, {_OPTIONS}"
)
moe_from_logits = _operator(
    _native.moe_from_logits,
    f"Tensor(b!)? topk_ids, Tensor(c!)? topk_weights, {_LAYER}, Tensor logits, SymInt top_k, "
    "Tensor? expert_map, Tensor? correction_bias, Tensor? padding, Tensor? add, "
    f"float scale, bool softmax, bool normalize, {_OPTIONS}",
    "topk_ids",
    "topk_weights",
)
quantize_rows = _operator(
    _native.quantize_rows, "Tensor(b!) out_scale, Tensor x, Tensor? x_scale, Tensor? masked_m", "out_scale"
)
