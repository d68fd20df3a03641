"""Hides the stand-in from vLLM's selection, which would prefer it for layers that only Humming can serve."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from vllm.utils import import_utils

from chord_kernels.serving import support

_visible = ContextVar("visible", default=False)


def install() -> None:
    theirs = import_utils._has_module  # every copy of has_humming() calls it

    def has_module(name: str) -> Any:
        if name == "humming" and not support.has_real_humming():
            return _visible.get()
        return theirs(name)

    import_utils._has_module = has_module


def choose_without(choose: Callable[[], Any]) -> tuple[Any, bool]:
    """The method that vLLM chooses without chord; and whether, for lack of one, chord is the last resort."""
    if support.has_real_humming():
        return choose(), False
    try:
        method = choose()
        return method, type(method).__name__ == "HummingMoEMethod"
    except (NotImplementedError, ValueError):
        token = _visible.set(True)
        try:
            return choose(), True
        finally:
            _visible.reset(token)
