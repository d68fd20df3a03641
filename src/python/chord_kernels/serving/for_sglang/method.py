"""The quantisation method of every MoE layer that is built under `--moe-runner-backend chord`."""

import functools
from typing import Any

import torch
from sglang.srt.layers.moe.moe_runner.runner import MoeRunner
from sglang.srt.layers.moe.utils import get_deepep_mode, get_moe_a2a_backend, resolve_moe_runner_backend
from sglang.srt.layers.quantization.base_config import FusedMoEMethodBase
from sglang.srt.layers.quantization.unquant import UnquantizedFusedMoEMethod
from sglang.srt.runtime_context import get_schedule

from chord_kernels.activations import Activation
from chord_kernels.serving import card, parameters, report, support
from chord_kernels.serving.checkpoint import COMPRESSED_INT4, Checkpoint
from chord_kernels.serving.for_sglang import checkpoints, choice, lora
from chord_kernels.serving.for_sglang.activation import activation_of
from chord_kernels.serving.for_sglang.runner import NAME, Weights
from chord_kernels.serving.profile import profile_of
from chord_kernels.serving.projection import Projection, projections_of
from chord_kernels.serving.support import Declined, declining_if_changed, require


class ChordMoEMethod(FusedMoEMethodBase):
    """`loader` is the method that SGLang would use; None lets the layer's config choose it. It makes the
    parameters and guides the loading, and gets the layer back if chord cannot serve it."""

    def __init__(self, loader: Any) -> None:
        self.loader = loader
        self.is_packed = False
        # After an all-to-all, some models apply the factor and some do not, but all obey this.
        self.fuse_routed_scaling_factor_in_topk = not get_moe_a2a_backend().is_none()

    def create_weights(self, layer: Any, **options: Any) -> None:
        if layer.quant_method is not self:
            raise _refusal(layer, Declined(f"SGLang has wrapped it in {type(layer.quant_method).__name__}"))
        if self.loader is None and layer.quant_config is not None:
            self.loader = layer.quant_config.get_quant_method(layer, layer.layer_name)
        self.loader = self.loader or UnquantizedFusedMoEMethod()
        self.described: list[str] = []
        try:
            with declining_if_changed():
                self._take(layer, options)
        except Declined as reason:
            if not (checkpoints.has_its_own_runner(self.loader, layer) and get_moe_a2a_backend().is_none()):
                raise _refusal(layer, reason) from reason
            parameters.remove(layer, self.described)
            layer.quant_method = self.loader
            self.loader.create_weights(layer=layer, **options)
            report.left(layer, layer.num_local_experts, "SGLang", reason)

    def create_moe_runner(self, layer: Any, moe_runner_config: Any) -> None:
        self.loader.moe_runner_config = moe_runner_config
        self.runner = MoeRunner(resolve_moe_runner_backend(NAME), moe_runner_config)

    def process_weights_after_loading(self, layer: Any) -> None:
        if self.is_packed:
            return
        try:
            # Inkling sets this after the layer is built, and its meaning depends on the runner.
            require(not getattr(layer, "inference_moe_w13_interleaved", False), "its model reorders its rows")
            parameters.pack(layer, self.projections)
        except Declined as reason:
            raise _refusal(layer, reason) from reason
        self.is_packed = True
        # EPLB moves every parameter that is left, expert by expert.
        packed = [f"{p.prefix}_{p.checkpoint.codes}" for p in self.projections]
        parameters.remove(layer, [name for name in self.described if name not in packed])
        layer.dispatcher.set_quant_config(
            {"dispatcher_output_dtype": "fp8" if choice.sends_fp8() else "bf16"}
        )
        layouts = _layouts()
        for layout in layouts:
            report.serving(layout, self.projections)
        most_tokens = max(get_schedule().chunked_prefill_size or 0, get_schedule().max_prefill_tokens)
        sharding = layer.moe_ep_size, layer.moe_tp_size, most_tokens
        self.profile = profile_of(self.projections, layouts, layer.top_k, *sharding)

    def apply(self, layer: Any, dispatch_output: Any) -> Any:
        if self.profile is not None and not dispatch_output.format.is_deepep_normal():  # never captured
            rows, is_whole = dispatch_output.hidden_states, dispatch_output.format.is_standard()
            self.profile.saw(
                len(rows) if is_whole else len(dispatch_output.topk_ids) * layer.moe_ep_size, rows
            )
        return self.runner.run(dispatch_output, Weights(layer, self.projections))

    def get_moe_quant_info(self, layer: Any, runner_backend: Any) -> Weights:
        """For SGLang's LoRA layer, which calls the runner itself."""
        return Weights(layer, self.projections)

    def _take(self, layer: Any, options: dict[str, Any]) -> None:
        checkpoint = checkpoints.checkpoint_of(self.loader, layer)
        choice.refuse_fused_shared_experts(layer, checkpoint)
        activation = activation_of(layer.moe_runner_config)
        if checkpoint == checkpoints.MXFP4_IN_FP8:
            options = options | {"fp4_scale_dtype": torch.float8_e8m0fnu}  # or it widens them to FP32
        checkpoint = checkpoint.in_fp8_if_asked(
            layer.hidden_size, layer.intermediate_size_per_partition, by_engine=choice.sends_fp8()
        )
        choice.require_features(layer, checkpoint, activation)
        self.described = parameters.describe(
            layer, functools.partial(self.loader.create_weights, layer=layer, **options)
        )
        self.projections = _projections(layer, checkpoint, activation)
        card.require_served(_layouts(), self.projections)
        lora.require_served(layer, self.projections[1])
        if (checkpoint.format, checkpoint.activations) == ("int4", "fp8"):
            for scales in (getattr(layer, f"{p.prefix}_{checkpoint.scales}") for p in self.projections):
                scales.data = scales.data.bfloat16()  # SGLang would load FP32, and then round it likewise
        parameters.allocate(layer, self.described, self.projections)
        for name in self.described:
            if name.endswith("input_scale"):  # chord has no use for it, but the loader takes 1 for "not yet"
                getattr(layer, name).data.fill_(1)
        if checkpoint.zeros == COMPRESSED_INT4.zeros:
            for projection in self.projections:
                checkpoints.load_zeros_as_scales(getattr(layer, f"{projection.prefix}_{checkpoint.zeros}"))
        layer.weight_load_method = self.loader
        layer._derived_weight_cache_error = (
            f"Weights cannot be updated in a running server under --moe-runner-backend {NAME}."
        )


def _layouts() -> list[str]:
    if get_moe_a2a_backend().is_none():
        return ["layer"]
    mode = get_deepep_mode()
    return ["layer"] * bool(mode.enable_normal()) + ["masked"] * bool(mode.enable_low_latency())


def _projections(layer: Any, checkpoint: Checkpoint, activation: Activation) -> list[Projection]:
    """The width comes from the parameters, since a method may pad it."""
    experts, hidden = layer.num_local_experts, layer.hidden_size
    width = 2 * getattr(layer, f"w2_{checkpoint.codes}").nbytes // (experts * hidden)
    support.require_served(
        **checkpoint.model,
        experts=experts,
        hidden=hidden,
        width=width,
        top_k=layer.top_k,
        max_tokens=1,
    )
    return projections_of(checkpoint, experts, hidden, width, activation)


def _refusal(layer: Any, reason: Declined) -> ValueError:
    remedy = (
        "Name another runner with --speculative-moe-runner-backend"
        if layer.is_draft
        else f"Leave out --moe-runner-backend {NAME}"
    )
    return ValueError(f"chord cannot serve an MoE layer: {reason}. {remedy}")
