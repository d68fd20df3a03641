"""Packing INT4 weights into the layout that every operator reads."""

from dataclasses import dataclass

import torch
from torch import Tensor

from chord_kernels import _launch, _native
from chord_kernels._checks import require_tensor

CODES_PER_WORD = 8
GROUP_SIZES = (32, 64, 128)
_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)


@dataclass(frozen=True, eq=False)
class PackedWeight:
    """`data[e]` is all of expert e, so experts can be moved or replaced. Pack at load; do not store it."""

    data: Tensor
    n: int
    k: int
    gated: bool = False

    @property
    def experts(self) -> int:
        return self.data.shape[0]

    @property
    def columns(self) -> int:
        """Of a GEMM's output."""
        return self.n // 2 if self.gated else self.n


def pack_w4a16(
    codes: Tensor, scale: Tensor, *, packed: bool = False, gated: bool = False, outputs: Tensor | None = None
) -> PackedWeight:
    """Packs the weights `(code - 8) * scale`.

    `codes` is [E, N, K], from 0 to 15; or with `packed`, a checkpoint's int32 [E, N, K / 8]. `scale` is BF16
    [E, N, K / group], with a group of 32, 64 or 128. With `gated`, N is the gate rows and then the up rows,
    and a GEMM gives SiLU(gate) * up. `outputs` is the `data` of a weight of this shape, to overwrite.
    """
    require_tensor("codes", codes)
    require_tensor("scale", scale)
    if codes.dim() != 3:
        raise ValueError(f"codes has shape {list(codes.shape)}, but must have three dimensions")
    experts, n, k = codes.shape
    if packed:
        k *= CODES_PER_WORD
    size = _native.packed_bytes(experts, n, k)
    if scale.shape not in [(experts, n, k // group) for group in GROUP_SIZES if k % group == 0]:
        raise ValueError(
            f"scale has shape {list(scale.shape)}, but must have [{experts}, {n}, {k} / group], "
            f"with a group out of {GROUP_SIZES}"
        )
    data = codes.new_empty(experts, size // experts, dtype=torch.uint8) if outputs is None else outputs
    if require_tensor("outputs", data).shape != (experts, size // experts):
        raise ValueError(f"outputs has shape {list(data.shape)}, but must have {[experts, size // experts]}")
    _launch.pack(data, codes if packed else _as_bytes(codes), scale, n, k, gated, packed, k // scale.shape[2])
    return PackedWeight(data, n, k, gated)


def pack_w4a16_grouped(
    codes: Tensor, scale: Tensor, mode: str = "contiguous", *, packed: bool = False, gated: bool = False
) -> PackedWeight:
    """The same as `pack_w4a16`: one layout serves every operator."""
    if mode not in ("contiguous", "masked"):
        raise ValueError(f"mode is {mode!r}, but must be 'contiguous' or 'masked'")
    return pack_w4a16(codes, scale, packed=packed, gated=gated)


def _as_bytes(codes: Tensor) -> Tensor:
    if codes.dtype not in _INTEGERS:
        raise TypeError(f"codes must be {' or '.join(map(str, _INTEGERS))}, not {codes.dtype}")
    least, most = map(int, codes.aminmax())
    if least < 0 or most > 15:
        raise ValueError(f"codes holds values from {least} to {most}, but must be from 0 to 15")
    return codes.to(torch.uint8)
