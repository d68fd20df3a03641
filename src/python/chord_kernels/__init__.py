"""Mixture-of-Experts GEMMs with 4-bit weights, on PyTorch tensors. docs/python.md is the manual."""

from chord_kernels import _native, activations
from chord_kernels.adapter import moe_with_adapter
from chord_kernels.block import moe_block
from chord_kernels.operator import contiguous, indexed, indexed_block_m, masked, moe, moe_from_logits
from chord_kernels.quantize import quantize_rows
from chord_kernels.weights import PackedWeight, pack_mxfp4, pack_nvfp4, pack_w4a16, pack_w4a16_grouped

__all__ = [
    "PackedWeight",
    "activations",
    "contiguous",
    "indexed",
    "indexed_block_m",
    "masked",
    "moe",
    "moe_block",
    "moe_from_logits",
    "moe_with_adapter",
    "pack_mxfp4",
    "pack_nvfp4",
    "pack_w4a16",
    "pack_w4a16_grouped",
    "quantize_rows",
]
__version__ = _native.version()
