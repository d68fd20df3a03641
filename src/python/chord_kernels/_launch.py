"""The binding's launches, which check their tensors: direct, or as custom operators while PyTorch traces."""

from collections.abc import Callable
from itertools import islice
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from chord_kernels import _native

Launch = TypeVar("Launch", bound=Callable[..., None])

# PackedWeight._fields. A custom operator takes no tuple, so there each field is an argument of its own.
Weight = tuple[Tensor, int, int, bool, str, bool, int, float, float, float, float]
_FIELDS = (
    "SymInt n",
    "SymInt k",
    "bool gated",
    "str format",
    "bool has_bias",
    "SymInt function",
    "float limit",
    "float up_limit",
    "float alpha",
    "float offset",
)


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


def as_operator(launch: Launch, schema: str) -> Launch:
    """`schema` is PyTorch's, but for the type `Weight`."""
    parameters = [parameter.split() for parameter in schema.split(", ")]
    spread = []
    for kind, name in parameters:
        spread.append(f"{kind.replace('Weight', 'Tensor')} {name}")
        spread += [f"{field}_of_{name}" for field in _FIELDS if kind.startswith("Weight")]

    def run(*arguments: Any) -> None:
        rest = iter(arguments)
        launch(
            *(
                tuple(islice(rest, 1 + len(_FIELDS))) if kind.startswith("Weight") else next(rest)
                for kind, _ in parameters
            )
        )

    traced = torch.library.custom_op(
        f"chord::{launch.__name__}",
        run,
        mutates_args=[name for kind, name in parameters if "!" in kind],
        schema=f"({', '.join(spread)}) -> ()",
    )
    traced.register_fake(lambda *arguments: None)

    def dispatch(*arguments: Any) -> None:
        out = arguments[0][0] if isinstance(arguments[0], tuple) else arguments[0]
        if torch.compiler.is_compiling() or type(out) is not Tensor or _is_traced():
            traced(*[field for each in arguments for field in (each if isinstance(each, tuple) else (each,))])
        else:
            launch(*arguments)  # PyTorch's dispatcher would take longer than the launch itself

    return cast(Launch, dispatch)


_GEMM = "Tensor(a!) out, Tensor x, Weight weight"
_LAYER = "Tensor x, Weight w13, Weight w2"
_OPTIONS = "SymInt expected_rows, bool batch_invariant, SymInt sm_limit, Tensor? x_scale"

pack = as_operator(
    _native.pack,
    "Weight(a!) out, Tensor codes, Tensor scale, bool words, SymInt group, "
    "Tensor? bias, Tensor? global_scale, bool interleaved, Tensor? zeros",
)
indexed = as_operator(
    _native.indexed,
    f"{_GEMM}, Tensor sorted_ids, Tensor expert_ids, Tensor num_tokens_padded, "
    f"SymInt top_k, SymInt block_m, {_OPTIONS}",
)
contiguous = as_operator(_native.contiguous, f"{_GEMM}, Tensor? m_indices, Tensor? offsets, {_OPTIONS}")
masked = as_operator(_native.masked, f"{_GEMM}, Tensor masked_m, {_OPTIONS}")
moe = as_operator(
    _native.moe,
    f"Tensor(a!) out, {_LAYER}, Tensor topk_ids, Tensor topk_weights, Tensor? expert_map, {_OPTIONS}",
)
moe_from_logits = as_operator(
    _native.moe_from_logits,
    f"Tensor(a!) out, Tensor(b!)? topk_ids, Tensor(c!)? topk_weights, {_LAYER}, Tensor logits, SymInt top_k, "
    "Tensor? expert_map, Tensor? correction_bias, Tensor? padding, Tensor? add, "
    f"float scale, bool softmax, bool normalize, {_OPTIONS}",
)
block_in_one_launch = _native.block_in_one_launch  # for use inside an operator, since it may decline


def moe_with_adapter(*arguments: Any) -> None:
    if _is_traced():
        raise RuntimeError("moe_with_adapter calls back into Python, so it cannot be traced")
    _native.moe_with_adapter(*arguments)


quantize_rows = as_operator(
    _native.quantize_rows, "Tensor(a!) out, Tensor(b!) out_scale, Tensor x, Tensor? x_scale, Tensor? masked_m"
)
