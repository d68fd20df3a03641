"""vLLM's `--quantization chord`: as `humming`, but a layer with no all-to-all runs as one call of `moe`."""

from typing import Any

import torch
from torch import Tensor
from vllm import envs
from vllm.model_executor.layers.quantization import register_quantization_config
from vllm.model_executor.layers.quantization.humming import HummingConfig, HummingMoEMethod

from chord_kernels import operator
from chord_kernels.serving import report, support
from chord_kernels.weights import GROUP_SIZES, PackedWeight, pack_w4a16

NAME = "chord"


class ChordMoEMethod(HummingMoEMethod):
    """The base class loads the checkpoint, and serves the layers that cannot be fused."""

    fused = False

    def process_weights_after_loading(self, layer: Any) -> None:
        if getattr(self, "processed", False):
            return
        if reason := self._obstacle(layer):
            report.no_fused_layer(reason)
            super().process_weights_after_loading(layer)
            return
        self.processed = self.fused = True
        for sublayer, config in layer.sublayer_configs.items():
            words, scale = (
                getattr(layer, f"{sublayer}_{name}") for name in ("weight_packed", "weight_scale")
            )
            packed = pack_w4a16(words.data, scale.data, packed=True, gated=sublayer == "w13")
            for name in config["tensors_attrs"]:
                delattr(layer, f"{sublayer}_{name}")
            setattr(layer, f"{sublayer}_weight", torch.nn.Parameter(packed.data, requires_grad=False))
            report.serving("layer", (packed.experts, packed.n, packed.k))

    def get_fused_moe_quant_config(self, layer: Any) -> Any:
        return None if self.fused else super().get_fused_moe_quant_config(layer)

    def apply(
        self, layer: Any, x: Tensor, topk_weights: Tensor, topk_ids: Tensor, *others: Any, **keywords: Any
    ) -> Any:
        if not self.fused:
            return super().apply(layer, x, topk_weights, topk_ids, *others, **keywords)
        down = layer.sublayer_configs["w2"]
        hidden, width = down["shape_n"], down["shape_k"]
        return operator.moe(
            x.contiguous(),
            PackedWeight(layer.w13_weight, 2 * width, hidden, gated=True),
            PackedWeight(layer.w2_weight, hidden, width),
            topk_ids.contiguous(),
            topk_weights.contiguous(),
            layer.expert_map,
            batch_invariant=bool(envs.VLLM_BATCH_INVARIANT),
        )

    def _obstacle(self, layer: Any) -> str | None:
        clamps = (getattr(layer, name, None) for name in ("swiglu_limit", "swiglu_alpha", "swiglu_beta"))
        schema, down = self.weight_schema, layer.sublayer_configs["w2"]
        activations = getattr(self.input_schema, "a_dtype", "quantised") or "bfloat16"
        rules = [
            (not self.moe.moe_parallel_config.use_all2all_kernels, "it uses all-to-all"),
            (
                layer.activation.value == "silu" and all(clamp is None for clamp in clamps),
                "its activation is not a plain SiLU(gate) * up",
            ),
            (not layer.apply_router_weight_on_input, "it weights its inputs"),
            (not self.moe.is_lora_enabled, "it has LoRA adapters"),
            (self.force_weight_schema is None, "it is to be requantised"),
            (
                set(down["tensors_attrs"]) == {"weight_packed", "weight_scale", "weight_shape"}
                and (schema.type, schema.num_bits) == ("int", 4)
                and schema.group_size in GROUP_SIZES,
                "its weights are not compressed-tensors INT4, symmetric, in groups and without a bias",
            ),
            (
                layer.param_dtype == torch.bfloat16 and str(activations) == "bfloat16",
                "its activations are not BF16",
            ),
        ]
        for holds, reason in rules:
            if not holds:
                return reason
        support.check_groups(down["shape_k"], schema.group_size)
        return support.device_obstacle()


class ChordConfig(HummingConfig):
    @classmethod
    def get_name(cls) -> str:
        return NAME

    @classmethod
    def override_quantization_method(
        cls, hf_quant_cfg: Any, user_quant: str | None, hf_config: Any = None
    ) -> str | None:
        return NAME if user_quant == NAME else None

    def get_quant_method(self, layer: torch.nn.Module, prefix: str) -> Any:
        method = super().get_quant_method(layer, prefix)
        return (
            ChordMoEMethod(method.quant_config, method.moe)
            if isinstance(method, HummingMoEMethod)
            else method
        )


register_quantization_config(NAME)(ChordConfig)
