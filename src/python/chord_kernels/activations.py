"""The activations that a GEMM can apply to its sums. Give one to a packing function."""

import math
from dataclasses import dataclass

__all__ = ["Activation", "gelu", "relu2", "silu", "situ"]

_NAMES = ("silu", "situ", "gelu", "relu2")  # in the order of the C API's chord_function
_FLOAT32_RANGE = (2.0**-126, 2.0**127)


@dataclass(frozen=True)
class Activation:
    """The C API's `chord_activation`. Make one with a function of this module."""

    name: str
    limit: float = 0.0
    up_limit: float = 0.0
    alpha: float = 0.0
    offset: float = 0.0

    @property
    def has_gate(self) -> bool:
        return self.name != "relu2"

    @property
    def fields(self) -> tuple[int, float, float, float, float]:
        return _NAMES.index(self.name), self.limit, self.up_limit, self.alpha, self.offset


def silu(limit: float | None = None, alpha: float = 1.0, offset: float = 0.0) -> Activation:
    """g * sigmoid(alpha * g) * (u + offset), for a gate g of at most `limit` and an up u within +-`limit`."""
    if not abs(_number("offset", offset)) <= _FLOAT32_RANGE[1]:
        raise ValueError(f"offset is {offset}, but must be finite in FP32")
    return Activation(
        "silu",
        limit=0.0 if limit is None or limit == math.inf else _positive("limit", limit),
        alpha=0.0 if alpha == 1 else _positive("alpha", alpha),
        offset=float(offset),
    )


def situ(gate_limit: float = 4.0, up_limit: float = 25.0) -> Activation:
    """b * tanh(g / b) * sigmoid(g) * c * tanh(u / c), where b is `gate_limit` and c is `up_limit`."""
    return Activation("situ", _positive("gate_limit", gate_limit), _positive("up_limit", up_limit))


def gelu() -> Activation:
    """GELU(g) * u, in GELU's tanh form."""
    return Activation("gelu")


def relu2() -> Activation:
    """max(x, 0) squared. It has no gate, so a GEMM's output keeps all N columns."""
    return Activation("relu2")


def _number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    return float(value)


def _positive(name: str, value: object) -> float:
    number = _number(name, value)
    if not _FLOAT32_RANGE[0] <= number <= _FLOAT32_RANGE[1]:
        raise ValueError(f"{name} is {value}, but must be positive and finite in FP32")
    return number
