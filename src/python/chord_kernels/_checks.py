"""The checks that come before a look at an argument's value. The launches do the others."""

from typing import SupportsIndex

from torch import Tensor


def require_tensor(name: str, tensor: object) -> Tensor:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(tensor).__name__}")
    return tensor


def require_integer(name: str, value: object) -> None:
    if not isinstance(value, int) and not isinstance(value, SupportsIndex):
        raise TypeError(f"{name} must be an integer, not {value!r}")
