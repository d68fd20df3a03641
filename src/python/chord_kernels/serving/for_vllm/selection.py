"""Puts chord's decision right after vLLM's own choice of a layer's method, and reports the outcome."""

import functools
from collections.abc import Callable
from typing import Any

from vllm.model_executor import model_loader
from vllm.model_executor.layers.fused_moe import RoutedExperts, modular_kernel
from vllm.model_executor.layers.fused_moe.fused_moe_method_base import FusedMoEMethodBase

from chord_kernels.serving import parameters, report
from chord_kernels.serving.for_vllm import choice, standin
from chord_kernels.serving.for_vllm.checkpoints import checkpoint_of
from chord_kernels.serving.for_vllm.experts import ChordFusedExperts, ChordMaskedExperts
from chord_kernels.serving.for_vllm.internals import parameters_of, require_parameters
from chord_kernels.serving.for_vllm.method import ChordMoEMethod, method_named
from chord_kernels.serving.support import Declined, declining_if_changed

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
    # All are looked up before any is replaced, so that a failure leaves vLLM as it was.
    hooks: list[tuple[Any, str, Any]] = [
        (owner, name, functools.wraps(theirs := getattr(owner, name))(_bound(hook, theirs)))
        for owner, name, hook in (
            (RoutedExperts, "_get_quant_method", _choose),
            (RoutedExperts, "__init__", _build),
            (RoutedExperts, "_replace_quant_method", _replace),
            (model_loader.utils, "finalize_model_weights", _finish_loading),
        )
    ]
    for saver in (model_loader.ShardedStateLoader, model_loader.TensorizerLoader):
        hooks.append((saver, "save_model", staticmethod(parameters.refusing_packed(saver.save_model))))
    for hook in hooks:
        setattr(*hook)


def _bound(hook: Callable[..., Any], theirs: Callable[..., Any]) -> Callable[..., Any]:
    """The hook gets the first argument, a function that makes vLLM's own call, and the other arguments."""
    return lambda first, *others, **named: hook(first, lambda: theirs(first, *others, **named), *others)


def _replace(layer: Any, theirs: Callable[[], None], method: Any) -> None:
    """LoRA wraps the method in one that runs the same kernel, but knows the weights by other names."""
    if not isinstance(getattr(method, "old_quant_method", None), ChordMoEMethod):
        theirs()


def _choose(layer: Any, theirs: Callable[[], Any], *_: Any) -> Any:
    method, last_resort = standin.choose_without(theirs)
    try:
        with declining_if_changed():
            checkpoint = checkpoint_of(method)
            activation = choice.accept(layer, method, checkpoint, last_resort)
            return method_named(type(method).__name__)(method, checkpoint, activation, last_resort)
    except Declined as reason:
        standin.require_another(reason, last_resort)
        layer.chord_declined = reason
        return method


def _build(layer: Any, theirs: Callable[[], None], *_: Any) -> None:
    theirs()
    _is_taken(layer)


def _finish_loading(model: Any, theirs: Callable[[], None], *_: Any) -> None:
    """Only now does a layer that is quantised as it loads show its size."""
    theirs()
    report.loaded("vLLM", [_is_taken(layer) for layer in model.modules() if isinstance(layer, RoutedExperts)])


def _is_taken(layer: Any) -> bool:
    """Reports a layer that is not. A subclass may choose its method without asking chord."""
    if isinstance(layer.quant_method, ChordMoEMethod):
        return True
    reason = getattr(layer, "chord_declined", None) or Declined(f"its class is {type(layer).__name__}")
    report.left(layer, layer.local_num_experts, "vLLM", reason)
    return False
