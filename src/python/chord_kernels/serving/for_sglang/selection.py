"""Adds `--moe-runner-backend chord`, and gives chord the layers that are built under it."""

import contextlib
from collections.abc import Callable
from typing import Any

import msgspec
from sglang.srt.layers import deep_gemm_wrapper
from sglang.srt.layers.moe import utils
from sglang.srt.layers.moe.fused_moe_triton.layer import FusedMoE
from sglang.srt.layers.moe.moe_runner.runner import register_moe_runner_core
from sglang.srt.plugins.hook_registry import HookRegistry, HookType
from sglang.srt.runtime_context import get_flags, get_model
from sglang.srt.server_args import add_moe_runner_backend_choices

from chord_kernels.serving import parameters, report
from chord_kernels.serving.for_sglang.method import ChordMoEMethod
from chord_kernels.serving.for_sglang.runner import NAME, ChordRunnerCore

_LAYER = "sglang.srt.layers.moe.fused_moe_triton.layer.FusedMoE"
_DEEPEP_LAYER = "sglang.srt.layers.moe.ep_moe.layer.DeepEPMoE"
_MODELOPT_METHOD = "sglang.srt.layers.quantization.modelopt_quant.ModelOptNvFp4FusedMoEMethod"
_DISPATCHER = "sglang.srt.layers.moe.token_dispatcher.deepep._DeepEPDispatcherImpl"
_LOADERS = "sglang.srt.model_loader.loader"
_MODEL_RUNNER = "sglang.srt.model_executor.model_runner.ModelRunner"


def install() -> None:
    register_moe_runner_core(NAME, ChordRunnerCore)
    add_moe_runner_backend_choices([NAME])
    HookRegistry.register(f"{_LAYER}.__init__", _with_chords_method, HookType.AROUND)
    HookRegistry.register(f"{_DEEPEP_LAYER}.__init__", _through_the_method, HookType.AROUND)
    HookRegistry.register(f"{_MODELOPT_METHOD}.__init__", _as_under_marlin, HookType.AROUND)
    HookRegistry.register(f"{_MODEL_RUNNER}.load_model", _count_layers, HookType.AROUND)
    for mode in ("Normal", "LowLatency"):
        HookRegistry.register(f"{_DISPATCHER}{mode}.dispatch_a", _in_powers_of_two, HookType.AROUND)
    for saver in ("ShardedStateLoader", "RemoteModelLoader"):
        HookRegistry.register(f"{_LOADERS}.{saver}.save_model", _unless_packed, HookType.AROUND)


def _is_chosen() -> bool:
    return bool(utils.get_moe_runner_backend().value == NAME)


def _with_chords_method(build: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
    if _is_chosen():
        keywords["quant_method"] = ChordMoEMethod(keywords.get("quant_method"))
    build(*arguments, **keywords)


def _through_the_method(build: Callable[..., None], layer: Any, *arguments: Any, **keywords: Any) -> None:
    """Unless this flag is set, DeepEP's layer bypasses its method."""
    build(layer, *arguments, **keywords)
    if isinstance(layer.quant_method, ChordMoEMethod):
        layer.deprecate_flag = True


def _count_layers(load: Callable[..., None], runner: Any) -> None:
    load(runner)
    if _is_chosen():
        layers = (module for module in runner.model.modules() if isinstance(module, FusedMoE))
        report.loaded("SGLang", [isinstance(layer.quant_method, ChordMoEMethod) for layer in layers])


def _in_powers_of_two(dispatch: Callable[..., Any], dispatcher: Any, *arguments: Any, **keywords: Any) -> Any:
    """Under any other scales, FP8 rows would be rounded twice. SGLang sends these on Blackwell alone."""
    if not (dispatcher.use_fp8 and getattr(dispatcher.runner_backend, "value", None) == NAME):
        return dispatch(dispatcher, *arguments, **keywords)
    settings = vars(deep_gemm_wrapper)
    usual = {name: settings[name] for name in ("DEEPGEMM_BLACKWELL", "DEEPGEMM_SCALE_UE8M0")}
    settings.update(dict.fromkeys(usual, True))
    try:
        return dispatch(dispatcher, *arguments, **keywords)
    finally:
        settings.update(usual)


def _unless_packed(save: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
    parameters.refusing_packed(save)(*arguments, **keywords)


def _as_under_marlin(build: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
    """On Hopper this method refuses every runner but Marlin, under which it loads what chord needs."""
    with _choosing(utils.MoeRunnerBackend.MARLIN) if _is_chosen() else contextlib.nullcontext():
        build(*arguments, **keywords)


def _choosing(runner: Any) -> Any:
    if (backends := utils.bound_moe_backends()) is None:
        return get_flags().moe.override(runner_backend=runner)
    return get_model().override(moe_backends=msgspec.structs.replace(backends, runner_backend=runner))
