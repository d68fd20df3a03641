"""`--quantization chord`, which loads a checkpoint as no flag does."""

from typing import Any

from vllm.model_executor.layers import quantization
from vllm.model_executor.layers.quantization.compressed_tensors.compressed_tensors import (
    CompressedTensorsConfig,
)

NAME = "chord"


class ChordConfig(CompressedTensorsConfig):
    """It keeps the base class's `get_name`, by which some models tell how to load their dense layers."""

    @classmethod
    def override_quantization_method(
        cls, hf_quant_cfg: Any, user_quant: str | None, hf_config: Any = None
    ) -> Any:
        if user_quant != NAME:
            return None
        if hf_quant_cfg["quant_method"] == "compressed-tensors":
            return NAME
        for name in quantization.QUANTIZATION_METHODS:
            config = quantization.get_quantization_config(name)
            if usual := config.override_quantization_method(hf_quant_cfg, None, hf_config=hf_config):
                return usual
        return hf_quant_cfg["quant_method"]


def install() -> None:
    quantization.register_quantization_config(NAME)(ChordConfig)
