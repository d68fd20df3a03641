from typing import TypeAlias

Shape: TypeAlias = tuple[int, int, int]  # experts, n, k
Weights: TypeAlias = tuple[int, int, int, int, int, bool]  # address, bytes, the shape, gated
Call: TypeAlias = tuple[
    Weights, int, int, int, bool, int
]  # weights, x, out, stream, batch_invariant, sm_limit

class UnsupportedDevice(RuntimeError): ...

def version() -> str: ...
def packed_bytes(experts: int, n: int, k: int, /) -> int: ...
def pack(weights: Weights, codes: int, words: bool, scales: int, group_size: int, stream: int, /) -> None: ...
def indexed_block_size(experts: int, rows: int, expected_rows: int = 0, /) -> int: ...
def indexed(
    call: Call,
    tokens: int,
    top_k: int,
    block_size: int,  # 0 for the default
    sorted_ids: int,
    sorted_ids_count: int,
    expert_ids: int,
    expert_ids_count: int,
    num_tokens_padded: int,
    expected_rows: int,
    /,
) -> None: ...
def contiguous(
    call: Call, rows: int, m_indices: int, offsets32: int, offsets64: int, expected_rows: int, /
) -> None: ...
def masked(call: Call, max_m: int, masked_m: int, expected_m: int, /) -> None: ...
def scratch_bytes(routes: int, hidden: int, width: int, /) -> int: ...
def moe(
    call: Call,
    down: Weights,
    tokens: int,
    top_k: int,
    ids: int,
    wide_ids: bool,
    topk_weights: int,
    expert_map: int,
    global_experts: int,
    expected_rows: int,
    scratch: int,
    /,
) -> None: ...
def map_rows(
    x: int,
    out: int,
    rows: int,
    out_rows: int,
    width: int,
    silu_mul: bool,
    scatter: int,
    copies: int,
    masked_m: int,
    max_m: int,
    valid_rows: int,
    stream: int,
    /,
) -> None: ...
def entry_of(layout: str, shape: Shape, rows: int, /) -> tuple[str, bool]:
    """The entry's card, or "" for none; and whether it is from CHORD_TABLES."""

def describe_device() -> tuple[str, str, bool]:
    """The current GPU's name and architecture, and whether any table entry for it was measured."""
