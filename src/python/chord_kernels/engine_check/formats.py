"""For each format, a checkpoint's `quantization_config` and a quantiser that rounds to the nearest value."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

_FP4_MIDPOINTS = (0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0)
_FP4_MAX, _FP4_SIGN = 6, 8


class Format(NamedTuple):
    config: dict[str, Any]
    quantise: Callable[[Tensor], dict[str, Tensor]]  # from [E, N, K], to each tensor's name and its stack
    served_as: dict[str, Any]  # for `_native.check_model`
    dtype: str = "bfloat16"


def _compressed_tensors(packing: str, inputs: dict[str, Any] | None = None, **weights: Any) -> dict[str, Any]:
    weights |= {"num_bits": 4, "symmetric": True}
    group = {"targets": ["Linear"], "weights": weights, "input_activations": inputs}
    return {
        "quant_method": "compressed-tensors", "format": packing, "quantization_status": "compressed",
        "config_groups": {"group_0": group},
        "ignore": [
            "lm_head", "re:.*self_attn.*", "re:.*shared_experts.*",
            r"re:.*mlp\.(gate|up|gate_up|down)_proj.*",
        ],
    }  # fmt: skip


def _bytes(codes: Tensor) -> Tensor:
    codes = codes.to(torch.uint8).flatten(2)
    return codes[..., 0::2] | codes[..., 1::2] << 4


def _fp4_bytes(values: Tensor) -> Tensor:
    sizes = torch.bucketize(values.abs(), values.new_tensor(_FP4_MIDPOINTS), out_int32=True)
    return _bytes(sizes.add_(values < 0, alpha=_FP4_SIGN))


def _int4(weights: Tensor, group: int = 32, reach: float = 7) -> dict[str, Tensor]:
    """A group's largest size becomes `reach`. Kimi's quantiser has 7, and so never gives -8."""
    groups = torch.unflatten(weights, 2, (-1, group))
    scale = (groups.abs().amax(-1) / reach).bfloat16()
    codes = groups.div_(scale[..., None]).round_().clamp_(-8, 7).add_(8)
    return {
        "weight_packed": _bytes(codes).view(torch.int32),
        "weight_scale": scale,
        "weight_shape": torch.tensor(weights.shape[1:], dtype=torch.int32).repeat(len(weights), 1),
    }


def _w4afp8(weights: Tensor) -> dict[str, Tensor]:
    tensors = _int4(weights, 128)
    return {
        "weight": (tensors["weight_packed"].view(torch.uint8) ^ 0x88).view(torch.int8),
        "weight_scale_inv": tensors["weight_scale"].float(),
        "input_scale": torch.full((len(weights), 1), 1 / 32, dtype=torch.bfloat16),
    }


def _awq_words(codes: Tensor) -> Tensor:
    """[E, N, X] to [E, X, N / 8], with each word's even rows first."""
    by_nibble = torch.unflatten(codes.mT, 2, (-1, 4, 2)).mT
    return _bytes(by_nibble.contiguous()).view(torch.int32)


def _awq(weights: Tensor) -> dict[str, Tensor]:
    groups = torch.unflatten(weights, 2, (-1, 128))
    least, most = groups.aminmax(dim=-1)
    scale = ((most - least) / 15).half()
    zeros = (-least / scale).round_().clamp_(0, 15)
    codes = groups.div_(scale[..., None]).round_().add_(zeros[..., None]).clamp_(0, 15).flatten(2)
    return {"qweight": _awq_words(codes.byte()), "qzeros": _awq_words(zeros), "scales": scale.mT.contiguous()}


def _mxfp4(weights: Tensor) -> dict[str, Tensor]:
    groups = torch.unflatten(weights, 2, (-1, 32))
    exponent = (groups.abs().amax(-1) / _FP4_MAX).log2().ceil()
    return {
        "weight": _fp4_bytes(groups.div_(exponent.exp2()[..., None])),
        "weight_scale": (exponent + 127).to(torch.uint8),
    }


def _nvfp4(weights: Tensor) -> dict[str, Tensor]:
    """The global scale depends on K alone, since Marlin needs the gate's and the up's to be equal."""
    divisor = 256 * weights.shape[2] ** 0.5  # keeps the scales of unit-gain weights inside E4M3's range
    groups = torch.unflatten(weights.mul_(divisor), 2, (-1, 16))
    scale = (groups.abs().amax(-1) / _FP4_MAX).to(torch.float8_e4m3fn)
    return {
        "weight_packed": _fp4_bytes(groups.div_(scale.float()[..., None])),
        "weight_scale": scale,
        "weight_global_scale": torch.full((len(weights), 1), divisor),
    }


_FP8_ROWS = {"num_bits": 8, "type": "float", "strategy": "token", "dynamic": True, "symmetric": True}
_IN_FP8 = {"activations": "fp8", "group_size": 128}

FORMATS = {
    "int4": Format(
        _compressed_tensors("pack-quantized", type="int", strategy="group", group_size=32), _int4, {}
    ),
    "int4-fp8": Format(
        _compressed_tensors("pack-quantized", _FP8_ROWS, type="int", strategy="group", group_size=128),
        functools.partial(_int4, group=128, reach=8),
        _IN_FP8,
    ),
    "w4afp8": Format({"quant_method": "w4afp8"}, _w4afp8, _IN_FP8),
    # vLLM runs compressed-tensors' form of MXFP4 on Marlin only.
    "mxfp4": Format({"quant_method": "mxfp4"}, _mxfp4, {"weights": "mxfp4"}),
    "nvfp4": Format(
        _compressed_tensors("nvfp4-pack-quantized", type="float", strategy="tensor_group", group_size=16),
        _nvfp4,
        {"weights": "nvfp4"},
    ),
    "awq": Format(
        {
            "quant_method": "awq",
            "bits": 4,
            "group_size": 128,
            "zero_point": True,
            "version": "gemm",
            "modules_to_not_convert": ["self_attn", "shared_experts", "layers.0.mlp", "mlp.gate"],
        },
        _awq,
        {"activations": "fp16", "zero_points": True, "group_size": 128},
        "float16",
    ),
}
