"""A layer's activation in chord's terms."""

from typing import Any

from chord_kernels import activations
from chord_kernels.activations import Activation


def activation_of(layer: Any, interleaved: bool) -> Activation | None:
    """None if chord lacks it, or if vLLM's own backends would not agree on what the settings mean.

    `interleaved` says that the checkpoint's gate and up rows alternate, which only "swigluoai" expects.
    """
    moe = layer.moe_config
    name, limit, alpha, offset = (
        moe.activation.value,
        layer.swiglu_limit,
        layer.swiglu_alpha,
        layer.swiglu_beta,
    )
    if interleaved:
        is_gpt_oss = (name, limit, alpha, offset) == ("swigluoai", None, None, None)
        return activations.silu(limit=7, alpha=1.702, offset=1) if is_gpt_oss else None
    try:
        if name == "swigluoai_uninterleave" and None not in (limit, alpha, offset):
            return activations.silu(limit, alpha, offset)
        if alpha is not None or offset is not None:
            return None
        if name == "silu":
            return activations.silu(limit)
        if name == "situ" and limit is None and moe.activation_situ_beta and moe.activation_situ_linear_beta:
            return activations.situ(moe.activation_situ_beta, moe.activation_situ_linear_beta)
    except ValueError:
        return None
    return (
        {"gelu_tanh": activations.gelu(), "relu2_no_mul": activations.relu2()}.get(name)
        if limit is None
        else None
    )
