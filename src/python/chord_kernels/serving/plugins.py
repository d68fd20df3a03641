"""The entry points that vLLM and SGLang call in each of their processes."""

import importlib
import logging
import os
import sys

import _chord_standin
from chord_kernels.serving import report
from chord_kernels.serving.support import Declined, declining_if_changed, switched_on

_RAY_PREFIXES = "VLLM_RAY_EXTRA_ENV_VAR_PREFIXES_TO_COPY"


def register_vllm() -> None:
    _pass_variables_to_ray()
    if switched_on("CHORD_DISABLE"):
        return
    if reason := _install("for_vllm.standin", "for_vllm.selection"):
        report.switched_off("vLLM", reason)
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not _chord_standin.StandInFinder]
    else:
        install_routing()


def install_routing() -> None:
    """The layers can be served without it."""
    if reason := _install("for_vllm.router"):
        report.say_once(f"chord leaves the choice of experts to vLLM: {reason}", logging.WARNING)
    elif reason := _install("for_vllm.block"):
        report.left_block(reason)


def register_sglang() -> None:
    if not switched_on("CHORD_DISABLE") and (reason := _install("for_sglang.selection")):
        report.switched_off("SGLang", reason)


def _install(*parts: str) -> Declined | None:
    try:
        with declining_if_changed():
            for part in parts:
                importlib.import_module(f"chord_kernels.serving.{part}").install()
    except Declined as reason:
        return reason
    return None


def _pass_variables_to_ray() -> None:
    """vLLM gives its Ray actors only the variables that it is told of."""
    prefixes = [prefix.strip() for prefix in os.environ.get(_RAY_PREFIXES, "").split(",") if prefix.strip()]
    if "CHORD_" not in prefixes and any(name.startswith("CHORD_") for name in os.environ):
        os.environ[_RAY_PREFIXES] = ",".join([*prefixes, "CHORD_"])
