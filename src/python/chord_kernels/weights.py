"""Packing weights into the layout that every operator reads."""

from dataclasses import KW_ONLY, dataclass, field, replace

import torch
from torch import Tensor

from chord_kernels import _launch, _native
from chord_kernels._checks import require_tensor
from chord_kernels._formats import DTYPES, FORMATS
from chord_kernels.activations import Activation, silu

CODES_PER_WORD = 8
_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
_ACTIVATIONS = {DTYPES[each.scales]: each.outputs for each in FORMATS.values() if each.weights == "int4"}
_PLAIN = silu()


@dataclass(frozen=True, eq=False)
class PackedWeight:
    """`data[e]` is all of expert e, so experts can be moved or replaced. Pack at load; do not store it."""

    data: Tensor
    n: int
    k: int
    gated: bool = False
    _: KW_ONLY
    format: str  # which the bytes do not tell
    activation: Activation | None = None  # None: the plain SiLU if gated, and otherwise none
    has_bias: bool = False
    _fields: _launch.Weight = field(init=False, repr=False)  # made once, since each call passes them

    def __post_init__(self) -> None:
        kind = self.gated, self.format, self.has_bias, *(self.activation or _PLAIN).fields
        object.__setattr__(self, "_fields", (self.data, self.n, self.k, *kind))

    @property
    def experts(self) -> int:
        return self.data.shape[0]

    @property
    def columns(self) -> int:
        """Of a GEMM's output."""
        return self.n // 2 if self.gated else self.n

    @property
    def output_dtype(self) -> torch.dtype:
        return DTYPES[FORMATS[self.format].outputs]


def weight_over(
    data: Tensor, n: int, k: int, format: str, activation: Activation | None, has_bias: bool = False
) -> PackedWeight:
    """The weight whose bytes are `data`. It is gated if the activation has a gate."""
    gated = activation is not None and activation.has_gate
    return PackedWeight(
        data,
        n,
        k,
        gated,
        format=format,
        activation=None if activation == _PLAIN else activation,
        has_bias=has_bias,
    )


def require_weight(name: str, weight: object) -> None:
    if not isinstance(weight, PackedWeight):
        raise TypeError(f"{name} must come from pack_w4a16 or its like, but is a {type(weight).__name__}")


def pack_w4a16(
    codes: Tensor,
    scale: Tensor,
    *,
    packed: bool = False,
    zeros: Tensor | None = None,
    fp8: bool = False,
    gated: bool = False,
    activation: Activation | None = None,
    bias: Tensor | None = None,
    interleaved: bool = False,
    outputs: Tensor | None = None,
) -> PackedWeight:
    """Packs the weights `(code - zero) * scale`.

    `codes` is [E, N, K], from 0 to 15; or with `packed`, a checkpoint's int32 [E, N, K / 8]. `scale` is
    [E, N, K / group], with a group of 32, 64 or 128. Its type, BF16 or FP16, is also that of a GEMM's rows
    and outputs. `zeros` has its shape, and values from 0 to 15. Without it, every zero point is 8.

    With `fp8`, the weights are for FP8 rows, and each is rounded once to E4M3. That needs BF16 scales, no
    `zeros`, and a K that is a multiple of 128. A warning counts the groups too small for their channel.

    A GEMM adds `bias`, [E, N], to its sums and then applies `activation`. `gated` means `activation=silu()`.
    With a gate, N is the gate rows and then the up rows; or with `interleaved` they alternate, gate first.
    `outputs` is the `data` of a weight like this one, to overwrite.
    """
    weight = _described("int4", "codes", codes, CODES_PER_WORD if packed else 1, gated, activation, bias)
    group = _group_of(scale, weight)
    if scale.dtype not in _ACTIVATIONS:
        raise TypeError(f"scale must be {' or '.join(map(str, _ACTIVATIONS))}, not {scale.dtype}")
    if fp8 and scale.dtype != torch.bfloat16:
        raise TypeError(f"with fp8, scale must be {torch.bfloat16}, not {scale.dtype}")
    format = _native.check_model(
        "int4", "fp8" if fp8 else _ACTIVATIONS[scale.dtype], zeros is not None, group
    )
    weight = _with_memory(replace(weight, format=format), outputs)
    if not packed:
        codes = _as_bytes("codes", codes)
    if zeros is not None and require_tensor("zeros", zeros).dtype != torch.uint8:  # the library checks bytes
        zeros = _as_bytes("zeros", zeros)
    return _filled(weight, codes, packed, scale, group, bias, interleaved, zeros=zeros)


def pack_mxfp4(
    blocks: Tensor,
    scale: Tensor,
    *,
    fp8: bool = False,
    gated: bool = False,
    activation: Activation | None = None,
    bias: Tensor | None = None,
    interleaved: bool = False,
    outputs: Tensor | None = None,
) -> PackedWeight:
    """Packs the weights `e2m1(code) * 2^(scale - 127)`. The keywords are those of `pack_w4a16`.

    `blocks` is uint8 [E, N, K / 2], low nibble first. `scale` is uint8 or E8M0 [E, N, K / 32]. With `fp8`,
    the weights are for FP8 rows. A warning then counts the groups that FP8 cannot hold exactly.
    """
    weight = _described("mxfp4-fp8" if fp8 else "mxfp4", "blocks", blocks, 2, gated, activation, bias)
    group = _group_of(scale, weight)
    words, scale = _as_words(blocks), _bits_of("scale", scale, _scale_type(weight))
    return _filled(_with_memory(weight, outputs), words, True, scale, group, bias, interleaved)


def pack_nvfp4(
    blocks: Tensor,
    scale: Tensor,
    global_scale: Tensor,
    *,
    gated: bool = False,
    activation: Activation | None = None,
    bias: Tensor | None = None,
    interleaved: bool = False,
    outputs: Tensor | None = None,
) -> PackedWeight:
    """Packs the weights `e2m1(code) * scale * global_scale`. The keywords are those of `pack_w4a16`.

    `blocks` is uint8 [E, N, K / 2], low nibble first. `scale` is E4M3 or its bytes, [E, N, K / 16].
    `global_scale` is FP32 [E] or [E, N].
    """
    weight = _described("nvfp4", "blocks", blocks, 2, gated, activation, bias)
    group = _group_of(scale, weight)
    words, scale = _as_words(blocks), _bits_of("scale", scale, _scale_type(weight))
    require_tensor("global_scale", global_scale)
    return _filled(_with_memory(weight, outputs), words, True, scale, group, bias, interleaved, global_scale)


def pack_w4a16_grouped(
    codes: Tensor,
    scale: Tensor,
    mode: str = "contiguous",
    *,
    packed: bool = False,
    zeros: Tensor | None = None,
    fp8: bool = False,
    gated: bool = False,
    activation: Activation | None = None,
    bias: Tensor | None = None,
    interleaved: bool = False,
) -> PackedWeight:
    """The same as `pack_w4a16`: one layout serves every operator."""
    if mode not in ("contiguous", "masked"):
        raise ValueError(f"mode is {mode!r}, but must be 'contiguous' or 'masked'")
    return pack_w4a16(
        codes,
        scale,
        packed=packed,
        zeros=zeros,
        fp8=fp8,
        gated=gated,
        activation=activation,
        bias=bias,
        interleaved=interleaved,
    )


def _described(
    format: str,
    name: str,
    codes: Tensor,
    codes_per_element: int,
    gated: bool,
    activation: Activation | None,
    bias: Tensor | None,
) -> PackedWeight:
    """The weight to be. Its `data` is still the codes."""
    if require_tensor(name, codes).dim() != 3:
        raise ValueError(f"{name} has shape {list(codes.shape)}, but must have three dimensions")
    if activation is not None:
        if not isinstance(activation, Activation):
            raise TypeError(f"activation must be a result such as activations.silu(), not {activation!r}")
        if gated and not activation.has_gate:
            raise ValueError(f"gated is set, but {activation.name} has no gate")
    experts, n, k = codes.shape[0], codes.shape[1], codes.shape[2] * codes_per_element
    _native.packed_bytes(experts, n, k)  # refuses a shape out of range
    weight = weight_over(codes, n, k, format, activation, bias is not None)
    return replace(weight, gated=gated) if activation is None else weight


def _scale_type(weight: PackedWeight) -> torch.dtype:
    return DTYPES[FORMATS[weight.format].scales]


def _group_of(scale: Tensor, weight: PackedWeight) -> int:
    groups = tuple(FORMATS[weight.format].group_sizes)
    experts, n, k = weight.experts, weight.n, weight.k
    if require_tensor("scale", scale).shape not in [(experts, n, k // g) for g in groups if k % g == 0]:
        raise ValueError(
            f"scale has shape {list(scale.shape)}, but must have [{experts}, {n}, {k} / group], "
            f"with a group {f'out of {groups}' if len(groups) > 1 else f'of {groups[0]}'}"
        )
    return k // scale.shape[2]


def _with_memory(weight: PackedWeight, outputs: Tensor | None) -> PackedWeight:
    shape = weight.experts, _native.packed_bytes(1, weight.n, weight.k, weight.format, weight.has_bias)
    data = weight.data.new_empty(shape, dtype=torch.uint8) if outputs is None else outputs
    if require_tensor("outputs", data).shape != shape:
        raise ValueError(f"outputs has shape {list(data.shape)}, but must have {list(shape)}")
    return replace(weight, data=data)


def _filled(
    weight: PackedWeight,
    codes: Tensor,
    in_words: bool,
    scale: Tensor,
    group: int,
    bias: Tensor | None,
    interleaved: bool,
    global_scale: Tensor | None = None,
    zeros: Tensor | None = None,
) -> PackedWeight:
    _launch.pack(weight._fields, codes, scale, in_words, group, bias, global_scale, interleaved, zeros)
    return weight


def _bits_of(name: str, tensor: Tensor, own_type: torch.dtype) -> Tensor:
    if tensor.dtype not in (torch.uint8, own_type):
        raise TypeError(f"{name} must be torch.uint8 or {own_type}, not {tensor.dtype}")
    return tensor.view(torch.uint8)


def _as_words(blocks: Tensor) -> Tensor:
    pairs = _bits_of("blocks", blocks, torch.float4_e2m1fn_x2)
    if not pairs.is_contiguous():
        raise ValueError(f"blocks must be contiguous, but has strides {blocks.stride()}")
    return pairs.view(torch.int32)


def _as_bytes(name: str, codes: Tensor) -> Tensor:
    if require_tensor(name, codes).dtype not in _INTEGERS:
        raise TypeError(f"{name} must be {' or '.join(map(str, _INTEGERS))}, not {codes.dtype}")
    least, most = map(int, codes.aminmax())
    if least < 0 or most > 15:
        raise ValueError(f"{name} holds values from {least} to {most}, but must be from 0 to 15")
    return codes.to(torch.uint8)
