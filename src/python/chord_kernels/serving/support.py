"""Which layers chord serves, in either engine."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from chord_kernels import _native

_TYPE_NAMES = {"bfloat16": "bf16", "float16": "fp16"}


class Declined(ValueError):
    """Says why chord does not serve a layer."""


class Unknown(Declined):
    """The engine has something that chord was not written for, so a newer chord may serve the layer."""


def require(holds: object, reason: str) -> None:
    if not holds:
        raise Declined(reason)


@contextlib.contextmanager
def declining_if_changed() -> Iterator[None]:
    """The plugins build on the engines' internals. Where a release has changed them, chord declines."""
    try:
        yield
    except (AssertionError, AttributeError, ImportError, KeyError, TypeError) as error:
        raise Unknown(f"this engine's internals are not those that chord knows ({error!r})") from error


def switched_on(variable: str) -> bool:
    return os.environ.get(variable, "0") not in ("", "0")


def require_served(**model: Any) -> None:
    """Asks the library what it serves. The keywords are those of `_native.check_model`."""
    try:
        _native.check_model(**model)
    except ValueError as error:
        raise Declined(str(error)) from error


def type_name(dtype: object) -> str:
    """The library's name for a type of PyTorch's or Humming's."""
    name = str(dtype).removeprefix("torch.")
    return _TYPE_NAMES.get(name, name)
