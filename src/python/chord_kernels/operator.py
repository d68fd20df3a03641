"""The GEMM in each routing layout, and the whole layer.

Each runs on the GPU of its tensors and on PyTorch's current stream. A GEMM leaves the rows of no local
expert unwritten. `expected_rows` and `expected_m` affect only speed.
"""

import torch
from torch import Tensor

from chord_kernels import _launch, _native
from chord_kernels._checks import BF16, INT32, check_shape, check_tensor, gpu_of
from chord_kernels.weights import PackedWeight, pack_w4a16, pack_w4a16_grouped

__all__ = ["contiguous", "indexed", "indexed_block_m", "masked", "moe", "pack_w4a16", "pack_w4a16_grouped"]

_MAX_TOP_K = 16
_INDICES = (torch.int32, torch.int64)


def indexed_block_m(
    weight: PackedWeight, num_tokens: int, top_k: int, expected_rows: int | None = None
) -> int:
    """The block size to align the routing with. Any multiple of 8 up to 256 gives the same result."""
    return _native.indexed_block_size(weight.experts, num_tokens * top_k, expected_rows or 0)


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
    device, rows = _check_input(x, weight, (2,))
    check_tensor("sorted_ids", sorted_ids, INT32, device)
    check_tensor("expert_ids", expert_ids, INT32, device)
    check_tensor("num_tokens_padded", num_tokens_padded, INT32, device)
    check_shape("num_tokens_padded", num_tokens_padded, (1,), ())
    if not 1 <= top_k <= _MAX_TOP_K:
        raise ValueError(f"top_k is {top_k}, but must be from 1 to {_MAX_TOP_K}")
    out = _output(outputs, device, (rows * top_k, weight.columns))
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
        weight.gated,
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
    device, rows = _check_input(x, weight, (2,))
    if offsets is None and m_indices is not None:
        check_tensor("m_indices", m_indices, INT32, device)
        check_shape("m_indices", m_indices, (rows,))
    elif m_indices is None and offsets is not None:
        check_tensor("offsets", offsets, _INDICES, device)
        check_shape("offsets", offsets, (weight.experts + 1,))
    else:
        raise ValueError("give exactly one of m_indices and offsets")
    out = _output(outputs, device, (rows, weight.columns))
    _launch.contiguous(
        out, x, weight.data, m_indices, offsets, expected_rows or 0, weight.gated, batch_invariant, sm_limit
    )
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
    device, rows = _check_input(x, weight, (2, 3))
    experts = weight.experts
    check_tensor("masked_m", masked_m, INT32, device)
    check_shape("masked_m", masked_m, (experts,))
    max_m, n = rows // experts, weight.columns
    check_shape("x", x, (experts * max_m, weight.k), (experts, max_m, weight.k))
    out = _output(outputs, device, (rows, n), (experts, max_m, n))
    _launch.masked(out, x, weight.data, masked_m, expected_m or 0, weight.gated, batch_invariant, sm_limit)
    return out


def moe(
    x: Tensor,
    w13: PackedWeight,
    w2: PackedWeight,
    topk_ids: Tensor,
    topk_weights: Tensor,
    expert_map: Tensor | None = None,
    *,
    expected_rows: int | None = None,
    outputs: Tensor | None = None,
    batch_invariant: bool = False,
    sm_limit: int = 0,
) -> Tensor:
    """[T, hidden] to [T, hidden]: each token's weighted sum over its local experts.

    `expert_map` gives each id's local expert, or -1. Remote, negative and too large ids add nothing.
    """
    device, tokens = _check_input(x, w13, (2,), "w13")
    _check_weight("w2", w2)
    check_tensor("w2", w2.data, (torch.uint8,), device)
    if not w13.gated or w2.gated:
        raise ValueError("w13 must be packed with gated=True, and w2 without")
    if (w2.experts, w2.n, w2.k) != (w13.experts, w13.k, w13.columns):
        raise ValueError(
            f"w2 has shape {[w2.experts, w2.n, w2.k]}, but w13 needs {[w13.experts, w13.k, w13.columns]}"
        )
    check_tensor("topk_ids", topk_ids, _INDICES, device)
    if topk_ids.dim() != 2 or topk_ids.shape[0] != tokens or not 1 <= topk_ids.shape[1] <= _MAX_TOP_K:
        raise ValueError(
            f"topk_ids has shape {list(topk_ids.shape)}, but must have [{tokens}, 1 to {_MAX_TOP_K}]"
        )
    check_tensor("topk_weights", topk_weights, (torch.float32, torch.bfloat16), device)
    check_shape("topk_weights", topk_weights, tuple(topk_ids.shape))
    if expert_map is not None:
        check_tensor("expert_map", expert_map, _INDICES, device)
        check_shape("expert_map", expert_map, (max(expert_map.numel(), 1),))
        expert_map = expert_map.int()
    out = _output(outputs, device, tuple(x.shape))
    _launch.moe(
        out,
        x,
        w13.data,
        w2.data,
        w2.k,
        topk_ids,
        topk_weights.float(),
        expert_map,
        expected_rows or 0,
        batch_invariant,
        sm_limit,
    )
    return out


def _check_weight(name: str, weight: object) -> None:
    if not isinstance(weight, PackedWeight):
        raise TypeError(f"{name} must come from pack_w4a16, but is a {type(weight).__name__}")


def _check_input(
    x: Tensor, weight: PackedWeight, dimensions: tuple[int, ...], name: str = "weight"
) -> tuple[torch.device, int]:
    """The GPU, and the rows of x."""
    _check_weight(name, weight)
    device = gpu_of(name, weight.data)
    check_tensor(name, weight.data, (torch.uint8,), device)
    check_tensor("x", x, BF16, device)
    shape = x.shape
    if len(shape) not in dimensions or shape[-1] != weight.k:
        raise ValueError(f"x has shape {list(shape)}, but must have rows of {weight.k}, the weight's K")
    return device, shape[0] if len(shape) == 2 else shape[0] * shape[1]


def _output(outputs: Tensor | None, device: torch.device, *shapes: tuple[int, ...]) -> Tensor:
    if outputs is None:
        return torch.empty(shapes[0], dtype=torch.bfloat16, device=device)
    check_tensor("outputs", outputs, BF16, device)
    check_shape("outputs", outputs, *shapes)
    return outputs
