"""Hides the stand-in from vLLM's selection, which would prefer it for layers that only Humming can serve."""

import functools
import importlib.util
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from vllm.utils import import_utils

_visible = ContextVar("visible", default=False)


@functools.cache
def has_real_humming() -> bool:
    spec = importlib.util.find_spec("humming")
    return spec is not None and not Path(spec.origin or "").is_relative_to(Path(__file__).parents[2])


def install() -> None:
    theirs = import_utils._has_module  # every copy of has_humming() calls it

    def has_module(name: str) -> Any:
        return _visible.get() if name == "humming" and not has_real_humming() else theirs(name)

    import_utils._has_module = has_module


def choose_without(choose: Callable[[], Any]) -> tuple[Any, bool]:
    """The method that vLLM chooses without chord; and whether, for lack of one, chord is the last resort."""
    if has_real_humming():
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


def require_another(reason: Exception, last_resort: bool) -> None:
    if last_resort:
        raise ValueError(
            f"chord cannot serve this layer: {reason}. Install humming-kernels for such layers"
        ) from reason
