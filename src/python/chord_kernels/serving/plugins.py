"""The entry points that vLLM and SGLang call in each of their processes."""

import importlib
import os
import sys

import _chord_standin
from chord_kernels.serving import report, support
from chord_kernels.serving.for_sglang import humming_runner
from chord_kernels.serving.for_vllm.internals import declining_if_changed

_RAY_PREFIXES = "VLLM_RAY_EXTRA_ENV_VAR_PREFIXES_TO_COPY"


def register_vllm() -> None:
    _pass_variables_to_ray()
    if support.switched_on("CHORD_DISABLE"):
        return
    try:
        with declining_if_changed():
            for part in ("config", "standin", "selection"):
                importlib.import_module(f"chord_kernels.serving.for_vllm.{part}").install()
    except support.Declined as reason:
        report.switched_off(str(reason))
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not _chord_standin.StandInFinder]
    else:
        install_router()


def install_router() -> None:
    """The layers can be served without it."""
    try:
        with declining_if_changed():
            importlib.import_module("chord_kernels.serving.for_vllm.router").install()
    except support.Declined as reason:
        report.routing_left(str(reason))


def _pass_variables_to_ray() -> None:
    """vLLM gives its Ray actors only the variables that it is told of."""
    prefixes = [prefix.strip() for prefix in os.environ.get(_RAY_PREFIXES, "").split(",") if prefix.strip()]
    if "CHORD_" not in prefixes and any(name.startswith("CHORD_") for name in os.environ):
        os.environ[_RAY_PREFIXES] = ",".join([*prefixes, "CHORD_"])


def register_sglang() -> None:
    if support.switched_on("CHORD_DISABLE"):
        return
    humming_runner.install()
    try:
        selection = importlib.import_module("chord_kernels.serving.for_sglang.selection")
    except ImportError as error:
        report.without_runner(str(error))
    else:
        selection.install()
