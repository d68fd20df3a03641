"""Puts chord in front of Humming under `--quantization humming`."""

import importlib
from collections.abc import Callable
from typing import Any

from chord_kernels.serving import sglang_layer, support
from chord_kernels.serving.layer_config import LayerConfig
from chord_kernels.serving.method import HummingMethod

_CREATE_RUNNER = "sglang.srt.layers.quantization.humming.HummingMoEMethod.create_moe_runner"


def install() -> None:
    hooks = importlib.import_module("sglang.srt.plugins.hook_registry")
    hooks.HookRegistry.register(_CREATE_RUNNER, _name_the_runner_flag, hooks.HookType.AROUND)
    if not support.has_real_humming():
        return  # the stand-in's HummingMethod is chord's
    theirs = importlib.import_module("humming.layer").HummingMethod
    for name in vars(HummingMethod):
        if not name.startswith("_") and hasattr(theirs, name):
            setattr(theirs, name, staticmethod(_routed(getattr(HummingMethod, name), getattr(theirs, name))))


def _name_the_runner_flag(create: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """On Blackwell, SGLang picks a runner by itself, and then refuses it."""
    try:
        return create(*arguments, **keywords)
    except ValueError as error:
        if "moe_runner_backend" not in str(error):
            raise
        raise ValueError(f"{error} Pass --moe-runner-backend humming.") from error


def _routed(ours: Callable[..., Any], theirs: Callable[..., Any]) -> Callable[..., Any]:
    def routed(layer: Any, *arguments: Any, **keywords: Any) -> Any:
        if ours is HummingMethod.prepare_layer_meta:
            is_ours = _takes(layer, keywords)
        else:
            is_ours = isinstance(layer.humming_metas[keywords.get("sublayer_name", "")], LayerConfig)
        return (ours if is_ours else theirs)(layer, *arguments, **keywords)

    return routed


def _takes(layer: Any, projection: dict[str, Any]) -> bool:
    if not projection.get("num_experts") or "weight_schema" not in projection:
        return False
    try:
        support.require_schemas(**projection)
        sglang_layer.require_sizes(layer)
        support.require_device(allow_unmeasured=False)
    except support.Declined as reason:
        support.decline(reason, "Humming", last_resort=False)
        return False
    return True
