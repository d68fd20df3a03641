from collections.abc import Callable
from typing import Any, TypeAlias

from torch import Tensor

from chord_kernels._launch import Weight

Shape: TypeAlias = tuple[int, int, int]  # experts, n, k

class UnsupportedDevice(RuntimeError): ...

def version() -> str: ...
def formats() -> list[dict[str, Any]]:
    """The fields of each `_formats.Format`."""

def packed_bytes(experts: int, n: int, k: int, format: str = ..., has_bias: bool = ...) -> int: ...
def check_model(
    weights: str = ...,
    activations: str = ...,
    zero_points: bool = ...,
    group_size: int = ...,
    act_order: bool = ...,
    bias: bool = ...,
    experts: int = ...,
    hidden: int = ...,
    width: int = ...,
    top_k: int = ...,
    max_tokens: int = ...,
) -> str:
    """Its format, or a ValueError that says why chord cannot serve it. The fields are `chord_model`'s."""

def indexed_block_size(experts: int, rows: int, /) -> int: ...
def pack(
    out: Weight,
    codes: Tensor,
    scale: Tensor,
    words: bool,
    group: int,
    bias: Tensor | None,
    global_scale: Tensor | None,
    interleaved: bool,
    zeros: Tensor | None,
    /,
) -> None: ...
def indexed(
    out: Tensor,
    x: Tensor,
    weight: Weight,
    sorted_ids: Tensor,
    expert_ids: Tensor,
    num_tokens_padded: Tensor,
    top_k: int,
    block_m: int,  # 0 for the default
    expected_rows: int,
    batch_invariant: bool,
    sm_limit: int,
    x_scale: Tensor | None,
    /,
) -> None: ...
def contiguous(
    out: Tensor,
    x: Tensor,
    weight: Weight,
    m_indices: Tensor | None,
    offsets: Tensor | None,
    expected_rows: int,
    batch_invariant: bool,
    sm_limit: int,
    x_scale: Tensor | None,
    /,
) -> None: ...
def masked(
    out: Tensor,
    x: Tensor,
    weight: Weight,
    masked_m: Tensor,
    expected_m: int,
    batch_invariant: bool,
    sm_limit: int,
    x_scale: Tensor | None,
    /,
) -> None: ...
def moe(
    out: Tensor,
    x: Tensor,
    w13: Weight,
    w2: Weight,
    topk_ids: Tensor,
    topk_weights: Tensor,
    expert_map: Tensor | None,
    expected_rows: int,
    batch_invariant: bool,
    sm_limit: int,
    x_scale: Tensor | None,
    /,
) -> None: ...
def moe_with_adapter(
    out: Tensor,
    activations: Tensor,  # these three are written too
    outputs: Tensor,
    factors: Tensor,
    x: Tensor,
    w13: Weight,
    w2: Weight,
    topk_ids: Tensor,
    topk_weights: Tensor,
    expert_map: Tensor | None,
    gate_up_add: Tensor,
    interleaved: bool,
    add_to_outputs: Callable[[], object],
    expected_rows: int,
    batch_invariant: bool,
    /,
) -> None: ...
def moe_from_logits(
    out: Tensor,
    topk_ids: Tensor | None,  # these two are written too
    topk_weights: Tensor | None,
    x: Tensor,
    w13: Weight,
    w2: Weight,
    logits: Tensor,
    top_k: int,
    expert_map: Tensor | None,
    correction_bias: Tensor | None,
    padding: Tensor | None,
    add: Tensor | None,
    scale: float,
    softmax: bool,
    normalize: bool,
    expected_rows: int,
    batch_invariant: bool,
    sm_limit: int,
    x_scale: Tensor | None,
    /,
) -> None: ...
def block_in_one_launch(
    out: Tensor,
    topk_ids: Tensor | None,  # these three are written too
    topk_weights: Tensor | None,
    shared_out: Tensor | None,
    x: Tensor,
    w13: Weight,
    w2: Weight,
    router: Tensor,
    is_logits: bool,
    rounds_logits: bool,
    top_k: int,
    expert_map: Tensor | None,
    correction_bias: Tensor | None,
    padding: Tensor | None,
    scale: float,
    softmax: bool,
    normalize: bool,
    shared_gate_up: Tensor | None,
    shared_down: Tensor | None,
    shared_gate: Tensor | None,
    even_if_slower: bool,
    sm_limit: int,
    /,
) -> bool:
    """Whether it has run. It checks its arguments either way."""

def dense(out: Tensor, x: Tensor, weights: Tensor, /) -> None:
    """`x @ weights.T`, in the type of `out`."""

def activate(out: Tensor, x: Tensor, weight: Weight, /) -> None: ...
def quantize_rows(
    out: Tensor, out_scale: Tensor, x: Tensor, x_scale: Tensor | None, masked_m: Tensor | None, /
) -> None: ...
def entry_of(layout: str, shape: Shape, rows: int, format: str, /) -> tuple[str, bool]:
    """The entry's card, or "" for none; and whether it is from CHORD_TABLES."""

def is_proven(layout: str, shape: Shape, format: str, /) -> bool:
    """Whether this GPU's architecture has built-in measurements, or the shape was tuned on this card."""

def describe_device() -> tuple[str, str]:
    """The current GPU's name and architecture."""

def new_stream() -> int:
    """The handle of a stream on the current GPU. It is never destroyed."""
