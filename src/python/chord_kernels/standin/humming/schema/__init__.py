"""Descriptions of a checkpoint's tensors."""

from humming.schema.foreign import (
    AWQWeightSchema,
    BitnetWeightSchema,
    CompressedTensorsInputSchema,
    Fp8InputSchema,
    GptOssMxfp4WeightSchema,
    GPTQWeightSchema,
    Mxfp4WeightSchema,
)
from humming.schema.inputs import BaseInputSchema, HummingInputSchema
from humming.schema.weights import BaseWeightSchema, CompressedTensorsWeightSchema, HummingWeightSchema

__all__ = [
    "AWQWeightSchema",
    "BaseInputSchema",
    "BaseWeightSchema",
    "BitnetWeightSchema",
    "CompressedTensorsInputSchema",
    "CompressedTensorsWeightSchema",
    "Fp8InputSchema",
    "GPTQWeightSchema",
    "GptOssMxfp4WeightSchema",
    "HummingInputSchema",
    "HummingWeightSchema",
    "Mxfp4WeightSchema",
]
