"""What newer hosts leave to the package before each GEMM: the activation, and the scatter of rows."""

import functools
import importlib
import sys
from typing import Any

from torch import Tensor

from chord_kernels import _launch
from chord_kernels.serving.layer_config import LayerConfig

_VLLM_ACTIVATIONS = "vllm.model_executor.layers.quantization.utils.humming.activation"


@functools.cache
def _is_silu_mul(activation_type: str, activation_impl: str | None) -> bool:
    """An activation arrives as CUDA source that changes between releases, so ask vLLM for its plain SiLU."""
    if (vllm := sys.modules.get(_VLLM_ACTIVATIONS)) is None:
        return False
    silu = vllm.get_humming_activation(vllm.MoEActivation.SILU)
    return (activation_type, activation_impl) == (silu["activation_type"], silu["activation_impl"])


def may_quant_input(config: LayerConfig, inputs: Tensor, **_: Any) -> tuple[Tensor, None]:
    return inputs, None


def may_process_input(
    config: LayerConfig,
    inputs: Tensor,
    *,
    outputs: Tensor | None = None,
    activation_type: str = "none",
    activation_impl: str | None = None,
    layout: str = "normal",
    expert_tokens: Tensor | None = None,
    scatter_idx: Tensor | None = None,
    num_valid_tokens: Tensor | None = None,
    zero_invalid: bool = False,
    **_: Any,
) -> tuple[Tensor, None, None]:
    activates = activation_type != "none"
    if zero_invalid or (activates and not _is_silu_mul(activation_type, activation_impl)):
        outputs, *_scales = importlib.import_module("humming.ops").process_input(
            inputs=inputs,
            outputs=outputs,
            quant_mode="none",
            activation_type=activation_type,
            activation_impl=activation_impl,
            layout=layout,
            expert_tokens=expert_tokens,
            scatter_idx=scatter_idx,
            num_valid_tokens=num_valid_tokens,
            zero_invalid=zero_invalid,
        )
        return outputs, None, None
    if not activates and scatter_idx is None:
        return inputs, None, None

    if outputs is None:
        outputs = inputs.new_empty(
            len(inputs) if scatter_idx is None else scatter_idx.numel(), config.shape_k
        )
    _launch.map_rows(outputs, inputs, activates, scatter_idx, expert_tokens, num_valid_tokens)
    return outputs, None, None
