"""Puts chord's decision right after vLLM's own choice of a layer's method."""

import functools
from typing import Any

from vllm.model_executor.layers.fused_moe import RoutedExperts, modular_kernel
from vllm.model_executor.layers.fused_moe.fused_moe_method_base import FusedMoEMethodBase

from chord_kernels.serving import support
from chord_kernels.serving.for_vllm import choice, standin
from chord_kernels.serving.for_vllm.checkpoints import checkpoint_of
from chord_kernels.serving.for_vllm.experts import ChordFusedExperts, ChordMaskedExperts
from chord_kernels.serving.for_vllm.internals import declining_if_changed, parameters_of, require_parameters
from chord_kernels.serving.for_vllm.method import ChordMoEMethod, method_named

_KERNEL_CALL = """self hidden_states w1 w2 topk_weights topk_ids activation global_num_experts expert_map
apply_router_weight_on_input shared_experts shared_experts_input"""


def install() -> None:
    experts = modular_kernel.FusedMoEExpertsModular
    require_parameters(FusedMoEMethodBase.apply, parameters_of(ChordMoEMethod.apply))
    require_parameters(modular_kernel.FusedMoEKernel.apply, _KERNEL_CALL.split())
    for ours in (ChordFusedExperts, ChordMaskedExperts):
        require_parameters(experts.apply, parameters_of(ours.apply))
        require_parameters(experts.moe_problem_size, parameters_of(ours.moe_problem_size))
        if missing := ChordMoEMethod.__abstractmethods__ | ours.__abstractmethods__:
            raise TypeError(f"it asks for the methods {sorted(missing)}")
    theirs = RoutedExperts._get_quant_method

    @functools.wraps(theirs)
    def choose(layer: Any, *arguments: Any, **keywords: Any) -> Any:
        method, last_resort = standin.choose_without(lambda: theirs(layer, *arguments, **keywords))
        try:
            with declining_if_changed():
                checkpoint = checkpoint_of(method)
                layout = choice.choose_layout(layer, method, checkpoint, last_resort)
                return method_named(type(method).__name__)(method, checkpoint, layout, last_resort)
        except support.Declined as reason:
            support.decline(reason, "vLLM", last_resort)
            return method

    RoutedExperts._get_quant_method = choose
