from typing import TypeAlias

from torch import Tensor

Shape: TypeAlias = tuple[int, int, int]  # experts, n, k
Traits: TypeAlias = list[float] | None  # the format's number, has_bias and chord_activation; None: all 0

class UnsupportedDevice(RuntimeError): ...

def version() -> str: ...
def formats() -> list[str]:
    """Their names, by number."""

def packed_bytes(experts: int, n: int, k: int, traits: Traits = None, /) -> int: ...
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
    out: Tensor,
    codes: Tensor,
    scale: Tensor,
    n: int,
    k: int,
    gated: bool,
    traits: Traits,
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
    packed: Tensor,
    n: int,
    k: int,
    gated: bool,
    traits: Traits,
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
    packed: Tensor,
    n: int,
    k: int,
    gated: bool,
    traits: Traits,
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
    packed: Tensor,
    n: int,
    k: int,
    gated: bool,
    traits: Traits,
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
    w13: Tensor,
    w2: Tensor,
    n: int,  # of w13
    k: int,
    hidden: int,
    width: int,
    w13_traits: Traits,
    w2_traits: Traits,
    topk_ids: Tensor,
    topk_weights: Tensor,
    expert_map: Tensor | None,
    expected_rows: int,
    batch_invariant: bool,
    sm_limit: int,
    x_scale: Tensor | None,
    /,
) -> None: ...
def moe_from_logits(
    out: Tensor,
    topk_ids: Tensor | None,  # these two are written too
    topk_weights: Tensor | None,
    x: Tensor,
    w13: Tensor,
    w2: Tensor,
    n: int,  # of w13
    k: int,
    hidden: int,
    width: int,
    w13_traits: Traits,
    w2_traits: Traits,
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
def quantize_rows(
    out: Tensor, out_scale: Tensor, x: Tensor, x_scale: Tensor | None, masked_m: Tensor | None, /
) -> None: ...
def entry_of(layout: str, shape: Shape, rows: int, format: str, /) -> tuple[str, bool]:
    """The entry's card, or "" for none; and whether it is from CHORD_TABLES."""

def describe_device() -> tuple[str, str, bool]:
    """The current GPU's name and architecture, and whether any table entry for it was measured."""
