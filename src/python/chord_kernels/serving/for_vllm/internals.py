"""Checks of vLLM's signatures, for the calls made while serving, which would fail at the first token."""

import inspect
from collections.abc import Callable
from typing import Any


def require_parameters(function: Callable[..., Any], names: list[str]) -> None:
    if (found := parameters_of(function)) != names:
        raise TypeError(f"{function.__qualname__} takes {found}")


def parameters_of(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)
