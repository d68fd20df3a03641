"""The same interface as SGLang calls it: on a module that holds its sublayers' tensors and descriptions."""

from typing import Any

import torch
from torch import Tensor

from chord_kernels.serving import forward, inputs, loading, report, sglang_layer, support
from chord_kernels.serving.layer_config import LayerConfig


def _prefix(sublayer_name: str) -> str:
    return f"{sublayer_name}_" if sublayer_name else ""


class HummingMethod:
    @staticmethod
    def prepare_layer_meta(layer: Any, sublayer_name: str = "", **shape: Any) -> LayerConfig:
        config = loading.prepare_layer_config(**shape)
        try:
            sglang_layer.require_sizes(layer)
        except support.Declined as reason:
            support.decline(reason, "Humming", last_resort=True)
        sglang_layer.refuse_wrong_results(layer)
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
    def get_default_tuning_configs(
        layer: Any, sublayer_name: str = "", *, gemm_type: Any, **options: Any
    ) -> list[list[Any]]:
        config = layer.humming_metas[sublayer_name]
        layout = loading.LAYOUTS[getattr(gemm_type, "value", gemm_type)]
        report.serving(layout, (config.num_experts, config.shape_n, config.shape_k))
        return loading.get_heuristics_config(config, **options)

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
            local_share=sglang_layer.local_share(layer),
            batch_invariant=sglang_layer.is_deterministic(),
            **arguments,
        )
