"""INT4 weights, as a compressed-tensors checkpoint holds them."""

from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import Tensor

from chord_kernels._formats import FORMATS
from chord_kernels.weights import CODES_PER_WORD
from humming import dtypes
from humming._refusal import refuse
from humming.config import WeightScale2Type, WeightScaleType


class BaseWeightSchema:
    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "CompressedTensorsWeightSchema":
        if config["quant_method"] != "compressed-tensors":
            refuse(f"quant_method {config['quant_method']!r}")
        known = {field.name for field in fields(CompressedTensorsWeightSchema)}
        return CompressedTensorsWeightSchema(**{key: config[key] for key in config.keys() & known})

    def process_loaded_weight(self, tensor: Tensor, name: str) -> Tensor:
        return tensor


@dataclass(kw_only=True)
class HummingWeightSchema(BaseWeightSchema):
    b_dtype: dtypes.DataType
    bs_dtype: dtypes.DataType | None = None
    weight_scale_group_size: int = 0
    weight_scale_group_size_n: int = 0
    weight_scale_type: WeightScaleType = WeightScaleType.GROUP
    weight_scale_2_type: WeightScale2Type = WeightScale2Type.NONE
    has_zero_point: bool = False
    is_fp_zero_point: bool = False
    hadamard_block_size: int = 0

    def to_humming_schema(self, param_dtype: torch.dtype) -> "HummingWeightSchema":
        return self


@dataclass(kw_only=True)
class CompressedTensorsWeightSchema(BaseWeightSchema):
    format: str
    type: str
    num_bits: int
    strategy: str
    group_size: int = 0
    symmetric: bool = True
    actorder: str | None = None
    quant_method: str = "compressed-tensors"

    def __post_init__(self) -> None:
        if (self.format, self.type, self.num_bits) != ("pack-quantized", "int", 4):
            refuse(f"{self.num_bits}-bit {self.type} weights in format {self.format!r}")
        groups = tuple(FORMATS["int4"].group_sizes)
        if self.strategy != "group" or self.group_size not in groups:
            refuse(f"strategy {self.strategy!r} with group_size {self.group_size}, only groups of {groups}")
        if not self.symmetric:
            refuse("weights with zero points")
        # These two orders only guided the quantiser, and leave each group's weights adjacent.
        if self.actorder and self.actorder not in ("weight", "static"):
            refuse(f"act-order {self.actorder!r}")

    def to_humming_schema(self, param_dtype: torch.dtype) -> HummingWeightSchema:
        scales = dtypes.DataType.from_torch_dtype(param_dtype)
        return HummingWeightSchema(
            b_dtype=dtypes.uint4, bs_dtype=scales, weight_scale_group_size=self.group_size
        )

    def get_tensors_attrs(
        self,
        shape_n: int,
        shape_k: int,
        param_dtype: torch.dtype,
        num_experts: int | None = None,
        has_bias: bool = False,
        **_: Any,
    ) -> dict[str, dict[str, Any]]:
        """A dense layer passes here: hosts may yet find that its weights are not quantised."""
        if has_bias:
            refuse("a layer with a bias")
        if num_experts and shape_k % self.group_size != 0:
            raise ValueError(
                f"this shard's K is {shape_k}, which splits a scale group of {self.group_size}: "
                "use fewer tensor-parallel GPUs, or expert parallelism"
            )
        experts = (num_experts,) if num_experts else ()
        dimensions = {"output_dim": len(experts), "input_dim": len(experts) + 1}
        return {
            "weight_packed": {
                "shape": (*experts, shape_n, shape_k // CODES_PER_WORD),
                "dtype": torch.int32,
                "extra_attrs": dimensions,
            },
            "weight_scale": {
                "shape": (*experts, shape_n, shape_k // self.group_size),
                "dtype": param_dtype,
                "extra_attrs": {**dimensions, "scale_type": "group"},
            },
            "weight_shape": {"shape": (*experts, 2), "dtype": torch.int64, "extra_attrs": {}},
        }

    get_padded_tensors_attrs = get_tensors_attrs
