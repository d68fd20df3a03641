"""Number formats. Hosts build tables keyed by all of these, though chord computes only with two."""

from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class DataType:
    name: str
    num_bits: int

    def __str__(self) -> str:
        return self.name

    @property
    def is_floating_point_type(self) -> bool:
        return "float" in self.name

    @staticmethod
    def from_any(value: "DataType | torch.dtype | str") -> "DataType":
        found = globals().get(str(value).removeprefix("torch."))
        if not isinstance(found, DataType):
            raise ValueError(f"chord's stand-in for Humming has no data type {value}")
        return found

    from_str = from_torch_dtype = from_any


uint2 = DataType("uint2", 2)
uint3 = DataType("uint3", 3)
uint4 = DataType("uint4", 4)
uint5 = DataType("uint5", 5)
uint6 = DataType("uint6", 6)
uint7 = DataType("uint7", 7)
uint8 = DataType("uint8", 8)
int4 = DataType("int4", 4)
int8 = DataType("int8", 8)
float4e0m3 = DataType("float4e0m3", 4)
float4e2m1 = DataType("float4e2m1", 4)
float6e2m3 = DataType("float6e2m3", 6)
float6e3m2 = DataType("float6e3m2", 6)
float8e3m4 = DataType("float8e3m4", 8)
float8e4m3 = DataType("float8e4m3", 8)
float8e5m2 = DataType("float8e5m2", 8)
float8e8m0 = DataType("float8e8m0", 8)
float16 = DataType("float16", 16)
bfloat16 = DataType("bfloat16", 16)
float32 = DataType("float32", 32)

torch_dtype_map = {float16: torch.float16, bfloat16: torch.bfloat16, float32: torch.float32}
