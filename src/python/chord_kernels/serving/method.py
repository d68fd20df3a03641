"""The same interface as SGLang calls it: on a module that holds its sublayers' tensors and descriptions."""

from typing import Any

import torch
from torch import Tensor

from chord_kernels.serving import forward, inputs, loading


def _prefix(sublayer_name: str) -> str:
    return f"{sublayer_name}_" if sublayer_name else ""


class HummingMethod:
    @staticmethod
    def prepare_layer_meta(layer: Any, sublayer_name: str = "", **shape: Any) -> loading.LayerConfig:
        config = loading.prepare_layer_config(**shape)
        layer.humming_metas = {**getattr(layer, "humming_metas", {}), sublayer_name: config}
        return config

    @staticmethod
    def transform_humming_layer(layer: Any, sublayer_name: str = "", **_: Any) -> None:
        prefix = _prefix(sublayer_name)
        tensors = {name: getattr(layer, prefix + name) for name in ("weight", "weight_scale")}
        for name, tensor in loading.transform_humming_tensors(
            layer.humming_metas[sublayer_name], tensors
        ).items():
            setattr(layer, prefix + name, torch.nn.Parameter(tensor, requires_grad=False))

    @staticmethod
    def get_default_tuning_configs(layer: Any, sublayer_name: str = "", **options: Any) -> list[list[Any]]:
        return loading.get_heuristics_config(layer.humming_metas[sublayer_name], **options)

    @staticmethod
    def may_quant_input(layer: Any, sublayer_name: str = "", **arguments: Any) -> tuple[Tensor, None]:
        return inputs.may_quant_input(layer.humming_metas[sublayer_name], **arguments)

    @staticmethod
    def may_process_input(layer: Any, sublayer_name: str = "", **arguments: Any) -> tuple[Tensor, None, None]:
        return inputs.may_process_input(layer.humming_metas[sublayer_name], **arguments)

    @staticmethod
    def forward_layer(layer: Any, sublayer_name: str = "", **arguments: Any) -> Tensor:
        return forward.humming_forward(
            layer.humming_metas[sublayer_name],
            weight=getattr(layer, _prefix(sublayer_name) + "weight"),
            local_share=getattr(layer, "moe_ep_size", 1),  # SGLang's row estimate counts remote routes too
            **arguments,
        )
