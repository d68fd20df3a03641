"""Adds `--moe-runner-backend chord`, and gives chord the layers that are built under it."""

import contextlib
from collections.abc import Callable
from typing import Any

import msgspec
from sglang.srt.layers.moe import utils
from sglang.srt.layers.moe.moe_runner.runner import register_moe_runner_core
from sglang.srt.plugins.hook_registry import HookRegistry, HookType
from sglang.srt.runtime_context import get_flags, get_model
from sglang.srt.server_args import add_moe_runner_backend_choices

from chord_kernels.serving.for_sglang.method import ChordMoEMethod
from chord_kernels.serving.for_sglang.runner import NAME, ChordRunnerCore

_LAYER = "sglang.srt.layers.moe.fused_moe_triton.layer.FusedMoE"
_DEEPEP_LAYER = "sglang.srt.layers.moe.ep_moe.layer.DeepEPMoE"
_MODELOPT_METHOD = "sglang.srt.layers.quantization.modelopt_quant.ModelOptNvFp4FusedMoEMethod"


def install() -> None:
    register_moe_runner_core(NAME, ChordRunnerCore)
    add_moe_runner_backend_choices([NAME])
    HookRegistry.register(f"{_LAYER}.__init__", _with_chords_method, HookType.AROUND)
    HookRegistry.register(f"{_DEEPEP_LAYER}.__init__", _through_the_method, HookType.AROUND)
    HookRegistry.register(f"{_MODELOPT_METHOD}.__init__", _as_under_marlin, HookType.AROUND)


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


def _as_under_marlin(build: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
    """On Hopper this method refuses every runner but Marlin, under which it loads what chord needs."""
    with _choosing(utils.MoeRunnerBackend.MARLIN) if _is_chosen() else contextlib.nullcontext():
        build(*arguments, **keywords)


def _choosing(runner: Any) -> Any:
    if (backends := utils.bound_moe_backends()) is None:
        return get_flags().moe.override(runner_backend=runner)
    return get_model().override(moe_backends=msgspec.structs.replace(backends, runner_backend=runner))
