"""Entry points that put chord in front of an installed Humming, for the layers that chord supports."""

import importlib
import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Any

from chord_kernels.serving import forward, inputs, loading, report, support
from chord_kernels.serving.method import HummingMethod

Function = Callable[..., Any]

# Each name of vLLM's facade: the Humming module that has it, and chord's.
_VLLM_NAMES = {
    "prepare_and_transform_humming_tensors": ("humming.transform", loading),
    "prepare_layer_config": ("humming.transform", loading),
    "transform_humming_tensors": ("humming.transform", loading),
    "get_heuristics_config": ("humming.tune", loading),
    "humming_forward": ("humming.forward", forward),
    "may_process_input": ("humming.forward", inputs),
    "may_quant_input": ("humming.forward", inputs),
}


def _wanted() -> bool:
    """Where `humming` is chord's stand-in, it serves without a plugin."""
    spec = importlib.util.find_spec("humming")
    if spec is None or support.switched_on("CHORD_DISABLE"):
        return False
    return not Path(spec.origin or "").is_relative_to(Path(__file__).parents[1])


def _takes(layer: dict[str, Any]) -> bool:
    if not layer.get("num_experts") or "weight_schema" not in layer:
        return False
    if reason := support.layer_obstacle(**layer) or support.device_obstacle():
        report.left_to_humming(reason)
    return reason is None


def register_vllm() -> None:
    if support.switched_on("CHORD_DISABLE") or importlib.util.find_spec("vllm.utils.humming") is None:
        return
    if _wanted():
        _route_vllm_facade()
    try:
        importlib.import_module("chord_kernels.serving.vllm_layer")
    except ImportError as error:  # it builds on internals, whose change must not stop other servers
        report.no_fused_layer(f"--quantization chord does not fit this vLLM: {error}")


def _route_vllm_facade() -> None:
    facade = importlib.import_module("vllm.utils.humming")
    names = [name for name in _VLLM_NAMES if name in dir(facade)]
    theirs: dict[str, Function] = {}

    def route(name: str) -> Function:
        ours = getattr(_VLLM_NAMES[name][1], name)

        def routed(*arguments: Any, **keywords: Any) -> Any:
            config = arguments[0] if arguments else keywords.get("layer_config", keywords.get("config"))
            if _takes(keywords) if name.startswith("prepare") else isinstance(config, loading.LayerConfig):
                return ours(*arguments, **keywords)
            # Importing Humming is slow, so it waits for a layer. That is still before torch.compile traces.
            if not theirs:
                theirs.update({n: getattr(importlib.import_module(_VLLM_NAMES[n][0]), n) for n in names})
            return theirs[name](*arguments, **keywords)

        return routed

    for name in names:
        setattr(facade, name, route(name))


def register_sglang() -> None:
    if not _wanted():
        return
    method = importlib.import_module("humming.layer").HummingMethod

    def route(name: str) -> Function:
        ours, theirs = getattr(HummingMethod, name), getattr(method, name)

        def routed(layer: Any, *arguments: Any, **keywords: Any) -> Any:
            if name == "prepare_layer_meta":
                is_ours = _takes(keywords)
            else:
                config = layer.humming_metas[keywords.get("sublayer_name", "")]
                is_ours = isinstance(config, loading.LayerConfig)
            return (ours if is_ours else theirs)(layer, *arguments, **keywords)

        return routed

    for name in vars(HummingMethod):
        if not name.startswith("_") and hasattr(method, name):
            setattr(method, name, staticmethod(route(name)))
