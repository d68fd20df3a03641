"""The description of a projection that hosts keep."""

import functools
import importlib
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class LayerConfig:
    """Stands where hosts keep Humming's, and marks the layer as chord's. Its types are those of `humming`."""

    shape_n: int
    shape_k: int
    num_experts: int
    weight_scale_group_size: int
    b_dtype: Any

    pad_shape_n = 0  # the padding is inside the packed weight
    pad_shape_k = 0
    input_scale_group_size = 0
    as_dtype = None

    @functools.cached_property
    def a_dtype(self) -> Any:
        return importlib.import_module("humming.dtypes").bfloat16

    @property
    def c_dtype(self) -> Any:
        return self.a_dtype

    @functools.cached_property
    def input_quant_mode(self) -> Any:
        return importlib.import_module("humming.config").InputQuantizationMode.Disabled
