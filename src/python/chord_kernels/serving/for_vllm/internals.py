"""The plugin builds on vLLM's internals. Where a release has changed them, chord declines."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from chord_kernels.serving.support import Declined


@contextlib.contextmanager
def declining_if_changed() -> Iterator[None]:
    try:
        yield
    except (AssertionError, AttributeError, ImportError, KeyError, TypeError) as error:
        raise Declined(f"this vLLM's internals are not those that chord knows ({error!r})") from error


def require_parameters(function: Callable[..., Any], names: list[str]) -> None:
    """For the calls made while serving, which would otherwise fail at the first token."""
    if (found := parameters_of(function)) != names:
        raise TypeError(f"{function.__qualname__} takes {found}")


def parameters_of(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)
