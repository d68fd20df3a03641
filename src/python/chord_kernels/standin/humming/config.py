"""The enumerations that hosts compare against."""

from enum import Enum


class GemmType(Enum):
    DENSE = "dense"
    INDEXED = "indexed"
    GROUPED_CONTIGUOUS = "grouped_contiguous"
    GROUPED_MASKED = "grouped_masked"


class WeightScaleType(Enum):
    GROUP = "group"
    BLOCK = "block"
    CHANNEL = "channel"
    TENSOR = "tensor"
    GROUP_TENSOR = "group_tensor"


class WeightScale2Type(Enum):
    NONE = "none"
    CHANNEL = "channel"
    TENSOR = "tensor"


class InputQuantizationMode(str, Enum):
    Disabled = "none"
    StaticTensor = "static_tensor"
    DynamicToken = "dynamic_token"
    DynamicGroup = "dynamic_group"
    StaticTensorDynamicGroup = "static_tensor_dynamic_group"
    DynamicGroupToken = "dynamic_group_token"

    @property
    def should_quantize(self) -> bool:
        return self is not InputQuantizationMode.Disabled

    @property
    def has_group_scale(self) -> bool:
        return "group" in self.value

    @property
    def has_tensor_scale(self) -> bool:
        return "tensor" in self.value

    @property
    def has_token_scale(self) -> bool:
        return "token" in self.value

    @property
    def has_secondary_scale(self) -> bool:
        return self.has_group_scale and (self.has_tensor_scale or self.has_token_scale)
