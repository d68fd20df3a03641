"""SGLang's own LoRA kernels, around chord's GEMMs."""

from typing import Any

from sglang.srt.layers.moe.utils import get_moe_a2a_backend
from sglang.srt.runtime_context import get_lora
from torch import Tensor

from chord_kernels.adapter import moe_with_adapter
from chord_kernels.serving.projection import Projection
from chord_kernels.serving.support import require


def require_served(layer: Any, down: Projection) -> None:
    """SGLang orders an adapter's gates and ups by the activation's settings, and not by the checkpoint."""
    if not (get_lora().enable_lora or get_lora().lora_paths):
        return
    checkpoint, interleaves = down.checkpoint, layer.moe_runner_config.gemm1_alpha is not None
    require(checkpoint.activations != "fp8", "it has LoRA adapters and FP8 activations")
    require(get_moe_a2a_backend().is_none(), "it has LoRA adapters and an all-to-all")
    require(down.k == layer.intermediate_size_per_partition, "it has LoRA adapters and a padded width")
    require(checkpoint.interleaved == interleaves, "SGLang would reorder the channels of its LoRA adapters")


def has_adapters(hooks: Any) -> bool:
    """Whether this batch may use one."""
    return hooks is not None and hooks.after_gate_up is not None


def run(hooks: Any, x: Tensor, *layer: Any, **options: Any) -> Tensor:
    """Takes the arguments of `moe`."""
    w13, _, ids, weights = layer
    products = x.new_zeros(*ids.shape, w13.n)
    hooks.after_gate_up(x, products, weights, ids)

    def add_to_outputs(outputs: Tensor, activations: Tensor, factors: Tensor) -> None:
        hooks.after_down(activations.flatten(0, 1), outputs, factors, ids)

    return moe_with_adapter(x, *layer, gate_up_add=products, add_to_outputs=add_to_outputs, **options)
