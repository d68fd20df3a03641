"""Which layers and GPUs chord serves, in either engine."""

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


def require_device(allow_unmeasured: bool, activations: str = "bf16") -> None:
    try:
        name, arch, measured = _native.describe_device()
    except _native.UnsupportedDevice as error:
        raise Declined(str(error)) from error
    require(activations != "fp8" or arch == "sm90", f"chord has FP8 kernels for sm90, but not for {arch}")
    require(
        measured or allow_unmeasured or switched_on("CHORD_ALLOW_UNMEASURED"),
        f"no table was measured on {arch}, the {name}'s architecture; "
        "set CHORD_TABLES to a result of `chord tune`, or CHORD_ALLOW_UNMEASURED=1",
    )
