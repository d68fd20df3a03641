"""Activations, which chord takes only as they are."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch

from humming._refusal import refuse
from humming.config import InputQuantizationMode
from humming.dtypes import DataType


class BaseInputSchema:
    # Hosts ignore the activation settings of a method that is not listed, which would hide the refusal.
    INPUT_SCHEMA_MAP: ClassVar[dict[str, type]] = {}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "HummingInputSchema":
        refuse(f"quantised activations ({config})")


@dataclass(kw_only=True)
class HummingInputSchema(BaseInputSchema):
    a_dtype: DataType | None = None
    input_scale_group_size: int = 0
    input_scale_dtype: DataType | None = None
    input_quant_mode: InputQuantizationMode | None = None

    static_tensor_scale_name = None

    def __post_init__(self) -> None:
        if self.a_dtype is not None:
            self.a_dtype = DataType.from_any(self.a_dtype)  # hosts give names too

    def to_humming_schema(self, param_dtype: torch.dtype) -> "HummingInputSchema":
        return self

    def is_compatible_with(self, weight_schema: object, param_dtype: torch.dtype) -> bool:
        return self.a_dtype is None or self.a_dtype.num_bits == 16

    def get_tensors_attrs(self, **_: Any) -> dict[str, Any]:
        return {}


BaseInputSchema.INPUT_SCHEMA_MAP.update(dict.fromkeys(("humming", "compressed-tensors"), HummingInputSchema))
