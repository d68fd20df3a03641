"""The GEMM in each routing layout.

Each runs on the GPU of its tensors and on PyTorch's current stream. Rows that belong to no local expert are
not written. `expected_rows` and `expected_m` affect only speed.
"""

import torch
from torch import Tensor

from chord_kernels import _launch
from chord_kernels._checks import BF16, INT32, check_shape, check_tensor, gpu_of
from chord_kernels.weights import PackedWeight, pack_w4a16, pack_w4a16_grouped

__all__ = ["contiguous", "indexed", "indexed_block_m", "masked", "pack_w4a16", "pack_w4a16_grouped"]

_MAX_TOP_K = 16


def indexed_block_m(
    weight: PackedWeight, num_tokens: int, top_k: int, expected_rows: int | None = None
) -> int:
    """The block size to align the routing with. Any multiple of 8 up to 256 gives the same result."""
    return _launch.default_block_m(weight.experts, num_tokens * top_k, expected_rows)


def indexed(
    x: Tensor,
    weight: PackedWeight,
    sorted_ids: Tensor,
    expert_ids: Tensor,
    num_tokens_padded: Tensor,
    top_k: int,
    *,
    block_m: int | None = None,
    expected_rows: int | None = None,
    outputs: Tensor | None = None,
    batch_invariant: bool = False,
    sm_limit: int = 0,
) -> Tensor:
    """[T, K] to [T * top_k, N], with the routing of vLLM's `moe_align_block_size`.

    `block_m` is the block size that it was aligned with; by default, that of `indexed_block_m`.
    """
    device = _check_input(x, weight, (2,))
    check_tensor("sorted_ids", sorted_ids, INT32, device)
    check_tensor("expert_ids", expert_ids, INT32, device)
    check_tensor("num_tokens_padded", num_tokens_padded, INT32, device)
    check_shape("num_tokens_padded", num_tokens_padded, (1,), ())
    if not 1 <= top_k <= _MAX_TOP_K:
        raise ValueError(f"top_k is {top_k}, but must be from 1 to {_MAX_TOP_K}")
    out = _output(outputs, device, (x.shape[0] * top_k, weight.n))
    _launch.indexed(
        out,
        x,
        weight.data,
        sorted_ids,
        expert_ids,
        num_tokens_padded,
        top_k,
        block_m or 0,
        expected_rows or 0,
        batch_invariant,
        sm_limit,
    )
    return out


def contiguous(
    x: Tensor,
    weight: PackedWeight,
    m_indices: Tensor | None = None,
    *,
    offsets: Tensor | None = None,
    expected_rows: int | None = None,
    outputs: Tensor | None = None,
    batch_invariant: bool = False,
    sm_limit: int = 0,
) -> Tensor:
    """[m, K], sorted by expert, to [m, N]. Give each row's expert (-1 for none), or `offsets` [E + 1]."""
    device = _check_input(x, weight, (2,))
    if offsets is None and m_indices is not None:
        check_tensor("m_indices", m_indices, INT32, device)
        check_shape("m_indices", m_indices, (x.shape[0],))
    elif m_indices is None and offsets is not None:
        check_tensor("offsets", offsets, (torch.int32, torch.int64), device)
        check_shape("offsets", offsets, (weight.experts + 1,))
    else:
        raise ValueError("give exactly one of m_indices and offsets")
    out = _output(outputs, device, (x.shape[0], weight.n))
    _launch.contiguous(out, x, weight.data, m_indices, offsets, expected_rows or 0, batch_invariant, sm_limit)
    return out


def masked(
    x: Tensor,
    weight: PackedWeight,
    masked_m: Tensor,
    expected_m: int | None = None,
    *,
    outputs: Tensor | None = None,
    batch_invariant: bool = False,
    sm_limit: int = 0,
) -> Tensor:
    """[E, max_m, K] or [E * max_m, K] to [E * max_m, N], of which expert e has `masked_m[e]` rows."""
    device = _check_input(x, weight, (2, 3))
    experts = weight.experts
    check_tensor("masked_m", masked_m, INT32, device)
    check_shape("masked_m", masked_m, (experts,))
    rows = x.numel() // weight.k
    check_shape("x", x, (rows // experts * experts, weight.k), (experts, rows // experts, weight.k))
    out = _output(outputs, device, (rows, weight.n), (experts, rows // experts, weight.n))
    _launch.masked(out, x, weight.data, masked_m, expected_m or 0, batch_invariant, sm_limit)
    return out


def _check_input(x: Tensor, weight: PackedWeight, dimensions: tuple[int, ...]) -> torch.device:
    if not isinstance(weight, PackedWeight):
        raise TypeError(f"weight must come from pack_w4a16, but is a {type(weight).__name__}")
    device = gpu_of("weight", weight.data)
    check_tensor("weight", weight.data, (torch.uint8,), device)
    check_tensor("x", x, BF16, device)
    if x.dim() not in dimensions or x.shape[-1] != weight.k:
        raise ValueError(f"x has shape {list(x.shape)}, but must have rows of {weight.k}, the weight's K")
    return device


def _output(outputs: Tensor | None, device: torch.device, *shapes: tuple[int, ...]) -> Tensor:
    if outputs is None:
        return torch.empty(shapes[0], dtype=torch.bfloat16, device=device)
    check_tensor("outputs", outputs, BF16, device)
    check_shape("outputs", outputs, *shapes)
    return outputs
