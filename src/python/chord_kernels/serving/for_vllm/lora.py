"""vLLM's own LoRA kernels, around chord's GEMMs."""

from typing import Any

import torch
from torch import Tensor

from chord_kernels.adapter import moe_with_adapter


def has_adapters(experts: Any) -> bool:
    """Whether this batch may use one. vLLM's kernels go by the same flag, so its graphs know it."""
    if (context := getattr(experts, "_lora_context", None)) is None:
        return False
    has_other_ranks_rows = context.local_token_lora_mapping is not None
    return has_other_ranks_rows or not context.punica_wrapper.token_mapping_meta.no_lora_flag_cpu.item()


def run(experts: Any, x: Tensor, *layer: Any, **options: Any) -> None:
    """Takes the arguments of `moe`."""
    w13, w2, ids, weights, expert_map = layer
    context, (tokens, top_k) = experts._lora_context, ids.shape
    # vLLM reads only the weights' shapes.
    first, second = (torch.empty(w.experts, w.n, w.k, device="meta") for w in (w13, w2))
    sizes = {"w1": first, "w2": second, "num_tokens": tokens, "top_k_num": top_k}
    products = x.new_zeros(tokens, top_k, w13.n)
    routes = {"topk_ids": ids, "topk_weights": weights, "expert_map": expert_map}
    alignment = experts.apply_w13_lora(context, y=products, x=x, **routes, **sizes)
    names = "sorted_token_ids_lora", "expert_ids_lora", "num_tokens_post_padded_lora", "token_lora_mapping"

    def add_to_outputs(outputs: Tensor, activations: Tensor, factors: Tensor) -> None:
        aligned = dict(zip(names, alignment, strict=True))
        experts.apply_w2_lora(
            context, y=outputs, x=activations.flatten(0, 1), topk_weights=factors, **aligned, **sizes
        )

    options["interleaved"] = experts.projections[0].checkpoint.interleaved
    moe_with_adapter(x, *layer, gate_up_add=products, add_to_outputs=add_to_outputs, **options)
