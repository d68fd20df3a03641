"""A layer's activation in chord's terms. The settings mean what they do in SGLang's Triton runner."""

from typing import Any

from chord_kernels import activations
from chord_kernels.activations import Activation
from chord_kernels.serving.support import Declined

_SETTINGS = ("gemm1_alpha", "gemm1_beta", "gemm1_clamp_limit", "swiglu_limit")


def activation_of(config: Any) -> Activation:
    settings = [getattr(config, name) for name in _SETTINGS]
    match config.activation, config.is_gated, *settings:
        case "silu", True, None, None, None, limit:
            return activations.silu(limit or None)
        case "silu", True, alpha, None | 1, limit, None if alpha and limit:
            return activations.silu(limit, alpha, offset=1)
        case "situ", True, gate_limit, None, up_limit, None if gate_limit and up_limit:
            return activations.situ(gate_limit, up_limit)
        case "gelu_tanh", True, None, None, None, None:
            return activations.gelu()
        case "relu2", False, None, None, None, None:
            return activations.relu2()
    details = [
        f"{name}={value}" for name, value in zip(_SETTINGS, settings, strict=True) if value is not None
    ]
    kind = config.activation if config.is_gated else f"{config.activation} with no gate"
    raise Declined(f"chord does not have its activation ({', '.join([kind, *details])})")
