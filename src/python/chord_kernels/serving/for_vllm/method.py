"""The quantisation method of a layer that chord has taken."""

import functools
from typing import Any

from torch import Tensor
from vllm.model_executor.layers.fused_moe.fused_moe_method_base import FusedMoEMethodBase

from chord_kernels.serving import parameters, report, support
from chord_kernels.serving.checkpoint import Checkpoint
from chord_kernels.serving.for_vllm import internals, kernels
from chord_kernels.serving.for_vllm.activation import activation_of
from chord_kernels.serving.for_vllm.experts import ChordExperts
from chord_kernels.serving.projection import projections_of
from chord_kernels.serving.support import Declined, require

_OFFLOADED = "_vllm_is_uva_offloaded"


class ChordMoEMethod(FusedMoEMethodBase):
    """`loader` is the method that vLLM chose. It makes the parameters, and gets the layer back if they turn
    out to hold something that chord cannot serve. `last_resort` says that it could not serve them itself."""

    moe_kernel: Any
    supports_eplb = True  # each expert is one slice of each packed weight

    def __init__(self, loader: Any, checkpoint: Checkpoint, layout: str, last_resort: bool) -> None:
        super().__init__(loader.moe)
        self.loader, self.checkpoint, self.layout, self.last_resort = loader, checkpoint, layout, last_resort
        self.experts_cls = kernels.experts_for(checkpoint, layout)

    @property
    def weight_dtype(self) -> Any:
        """gpt-oss tells by this how to load and shard its tensors."""
        return self.loader.weight_dtype

    def maybe_roundup_sizes(self, *sizes: Any, **named: Any) -> Any:
        return self.loader.maybe_roundup_sizes(*sizes, **named)

    def uses_weight_scale_2_pattern(self) -> Any:
        return self.loader.uses_weight_scale_2_pattern()

    def create_weights(self, layer: Any, **options: Any) -> None:
        create_weights = functools.partial(self.loader.create_weights, layer=layer, **options)
        described = parameters.describe(layer, create_weights)
        is_fused = issubclass(self.experts_cls, ChordExperts)
        self.projections = projections_of(
            self.checkpoint,
            self.moe.num_local_experts,
            self.moe.hidden_dim,
            self.moe.intermediate_size_per_partition,
            gated=self.moe.is_act_and_mul,
            activation=activation_of(layer, self.checkpoint.interleaved) if is_fused else None,
        )
        try:
            with internals.declining_if_changed():
                parameters.allocate(layer, described, self.projections)
        except Declined as reason:
            self._hand_back(layer, reason)
            parameters.remove(layer, described)
            create_weights()

    def process_weights_after_loading(self, layer: Any) -> None:
        """vLLM calls this again after each reload."""
        if self.moe_kernel is not None:
            self._pack(layer)
            return
        try:
            with internals.declining_if_changed():
                kernel = kernels.make_kernel(layer, self.experts_cls, self.projections)
            self._pack(layer)
        except Declined as reason:
            self._hand_back(layer, reason)
            self.loader.process_weights_after_loading(layer)
            return
        self.moe_kernel, self.moe_quant_config = kernel, kernel.fused_experts.quant_config
        report.serving(
            self.layout,
            *((p.experts, p.n, p.k) for p in self.projections),
            format=self.checkpoint.packed_format,
        )

    def get_fused_moe_quant_config(self, layer: Any) -> Any:
        return self.moe_quant_config

    def apply(
        self,
        layer: Any,
        x: Tensor,
        topk_weights: Tensor,
        topk_ids: Tensor,
        shared_experts: Any,
        shared_experts_input: Tensor | None,
    ) -> Any:
        """Offloading replaces the weights between calls, so each call looks them up."""
        gate_up, down = self.projections
        return self.moe_kernel.apply(
            x,
            gate_up.weight(layer),
            down.weight(layer),
            topk_weights=topk_weights,
            topk_ids=topk_ids,
            activation=layer.activation,
            global_num_experts=layer.global_num_experts,
            expert_map=layer.expert_map,
            apply_router_weight_on_input=False,
            shared_experts=shared_experts,
            shared_experts_input=shared_experts_input,
        )

    def _pack(self, layer: Any) -> None:
        biases = (getattr(layer, f"{p.prefix}_bias", None) for p in self.projections)  # GPTQ always has room
        require(self.checkpoint.bias or not any(b is not None and b.any() for b in biases), "it has a bias")
        parameters.pack(layer, self.projections)
        for projection in self.projections:
            for parameter in projection.parts(layer).values():
                parameter.__dict__.pop(_OFFLOADED, None)  # vLLM then offloads it again

    def _hand_back(self, layer: Any, reason: Declined) -> None:
        if self.moe.moe_parallel_config.enable_eplb and not self.loader.supports_eplb:
            raise ValueError(f"EPLB needs chord, which cannot serve an MoE layer: {reason}") from reason
        support.decline(reason, "vLLM", self.last_resort)
        layer._replace_quant_method(self.loader)


@functools.cache
def method_named(name: str) -> type[ChordMoEMethod]:
    """vLLM's layers and models choose how to load tensors by the name of the method's class."""
    return type(name, (ChordMoEMethod,), {"__module__": __name__})
