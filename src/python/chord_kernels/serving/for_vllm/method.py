"""The quantisation method of a layer that chord has taken."""

import functools
from typing import Any

from torch import Tensor
from vllm.model_executor.layers.fused_moe.fused_moe_method_base import FusedMoEMethodBase

from chord_kernels.activations import Activation
from chord_kernels.serving import parameters, report
from chord_kernels.serving.checkpoint import Checkpoint
from chord_kernels.serving.for_vllm import choice, experts, kernels, standin
from chord_kernels.serving.profile import profile_of
from chord_kernels.serving.projection import projections_of
from chord_kernels.serving.support import Declined, declining_if_changed, require

_OFFLOADED = "_vllm_is_uva_offloaded"
_EXPERTS = {"layer": experts.ChordFusedExperts, "masked": experts.ChordMaskedExperts}


class ChordMoEMethod(FusedMoEMethodBase):
    """`loader` is the method that vLLM chose. It makes the parameters, and gets the layer back if they turn
    out to hold something that chord cannot serve. `last_resort` says that it could not serve them itself."""

    moe_kernel: Any
    supports_eplb = True  # each expert is one slice of each packed weight

    def __init__(
        self, loader: Any, checkpoint: Checkpoint, activation: Activation, last_resort: bool
    ) -> None:
        super().__init__(loader.moe)
        self.loader, self.checkpoint, self.activation = loader, checkpoint, activation
        self.last_resort = last_resort
        self.layout = choice.layout_of(self.moe)
        self.experts_cls = _EXPERTS[self.layout]

    @property
    def supports_pre_processed_weights(self) -> bool:
        """vLLM's own refusal would name the loader's class."""
        raise ValueError("chord's packed weights cannot be shared between processes: set CHORD_DISABLE=1")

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
        moe = self.moe
        shape = moe.num_local_experts, moe.hidden_dim, moe.intermediate_size_per_partition
        self.projections = projections_of(self.checkpoint, *shape, self.activation)
        try:
            with declining_if_changed():
                parameters.allocate(layer, described, self.projections)
        except Declined as reason:
            if moe.moe_parallel_config.enable_eplb and not self.loader.supports_eplb:
                raise ValueError(f"EPLB needs chord, which cannot serve an MoE layer: {reason}") from reason
            parameters.remove(layer, described)
            self._hand_back(layer, reason)
            create_weights()

    def process_weights_after_loading(self, layer: Any) -> None:
        """vLLM calls this again after each reload, and then also for LoRA's wrapper of the layer."""
        if hasattr(layer, "routed_experts"):
            return
        if self.moe_kernel is not None:
            self._pack(layer)
            return
        moe = self.moe
        try:
            with declining_if_changed():
                kernel = kernels.make_kernel(layer, self.experts_cls, self.projections)
            self._pack(layer)
        except Declined as reason:
            self._require_own_choice(reason)
            self._hand_back(layer, reason)
            report.left(layer, moe.num_local_experts, "vLLM", reason)
            self.loader.process_weights_after_loading(layer)
            return
        self.moe_kernel, self.moe_quant_config = kernel, kernel.fused_experts.quant_config
        report.serving(self.layout, self.projections)
        sharding = moe.ep_size, moe.tp_size, moe.dp_size * moe.max_num_tokens
        self.profile = profile_of(self.projections, [self.layout], moe.experts_per_token, *sharding)

    def note_batch(self, x: Tensor) -> None:
        if self.profile is not None:
            self.profile.saw(experts.tokens_of_all_ranks() or len(x), x)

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
        self.note_batch(x)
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

    def _require_own_choice(self, reason: Declined) -> None:
        """What one rank has loaded, the others have not, so they may keep chord."""
        parallel = self.moe.moe_parallel_config
        if parallel.enable_eplb or parallel.use_all2all_kernels or parallel.dp_size > 1:
            raise ValueError(
                f"chord cannot serve an MoE layer on this rank: {reason}. Under EPLB or an all-to-all, all "
                "ranks must run the same kernels: set CHORD_DISABLE=1"
            ) from reason

    def _hand_back(self, layer: Any, reason: Declined) -> None:
        standin.require_another(reason, self.last_resort)
        layer.chord_declined = reason
        layer._replace_quant_method(self.loader)


@functools.cache
def method_named(name: str) -> type[ChordMoEMethod]:
    """vLLM's layers and models choose how to load tensors by the name of the method's class."""
    return type(name, (ChordMoEMethod,), {"__module__": __name__})
