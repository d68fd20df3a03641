"""The runner, which takes what a dispatcher delivers and gives what it combines."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sglang.srt.batch_invariant_ops import is_batch_invariant_mode_enabled
from sglang.srt.layers import zero_copy_context
from sglang.srt.layers.moe.moe_runner.base import DispatchMoeRunnerCore
from sglang.srt.layers.moe.token_dispatcher import (
    DeepEPLLCombineInput,
    DeepEPNormalCombineInput,
    StandardCombineInput,
)
from sglang.srt.layers.moe.utils import get_moe_a2a_backend, resolve_moe_runner_backend
from torch import Tensor

from chord_kernels import operator
from chord_kernels.serving import all_to_all
from chord_kernels.serving.for_sglang import lora
from chord_kernels.serving.projection import Projection
from chord_kernels.weights import PackedWeight

NAME = "chord"


@dataclass(frozen=True)
class Weights:
    """A layer's. Offloading replaces them between calls, so each call looks them up."""

    layer: Any
    projections: list[Projection]

    def packed(self) -> list[PackedWeight]:
        return [p.packed_weight(p.weight(self.layer)) for p in self.projections]

    @property
    def w13_weight(self) -> Any:
        """SGLang's LoRA puts its buffers on this one's device."""
        return self.projections[0].weight(self.layer)


class ChordRunnerCore(DispatchMoeRunnerCore):
    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.local_share = _local_share(config)

    @property
    def runner_backend(self) -> Any:
        return resolve_moe_runner_backend(NAME)

    def run_from_dispatch(
        self, dispatch_output: Any, quant_info: Weights, runner_config: Any, hooks: Any = None
    ) -> Any:
        """With an all-to-all, the routed scaling factor is already in the router's weights."""
        rows, form = dispatch_output.hidden_states, dispatch_output.format
        if form.is_standard():
            routes, factor = dispatch_output.topk_output, runner_config.routed_scaling_factor
            weights = routes.topk_weights if factor in (None, 1) else routes.topk_weights.float() * factor
            out = zero_copy_context.get_moe_output(rows)
            return StandardCombineInput(
                self._fused(rows, quant_info, routes.topk_ids, weights, out, hooks=hooks)
            )
        ids, weights = dispatch_output.topk_ids, dispatch_output.topk_weights
        scales = dispatch_output.hidden_states_scale
        if form.is_deepep_normal():
            return DeepEPNormalCombineInput(
                self._fused(rows, quant_info, ids, weights, x_scale=scales), ids, weights
            )
        out = all_to_all.through_experts(
            rows,
            scales,
            quant_info.packed(),
            dispatch_output.masked_m,
            expected_m=dispatch_output.expected_m,
            batch_invariant=is_batch_invariant_mode_enabled(),
        )
        return DeepEPLLCombineInput(out.view(rows.shape), ids, weights)

    def _fused(
        self,
        x: Tensor,
        experts: Weights,
        ids: Tensor,
        weights: Tensor,
        out: Tensor | None = None,
        x_scale: Tensor | None = None,
        hooks: Any = None,
    ) -> Tensor:
        """Every dispatcher gives local ids, and -1 for the experts of other GPUs."""
        layer: Callable[..., Tensor] = (
            functools.partial(lora.run, hooks, interleaved=experts.projections[0].checkpoint.interleaved)
            if lora.has_adapters(hooks)
            else functools.partial(operator.moe, x_scale=all_to_all.scales_of(x, x_scale))
        )
        return layer(
            x.contiguous(),
            *experts.packed(),
            ids.contiguous(),
            weights.contiguous(),
            expected_rows=math.ceil(ids.numel() * self.local_share),
            outputs=out,
            batch_invariant=is_batch_invariant_mode_enabled(),
        )


def _local_share(config: Any) -> float:
    """The part of the routes that the runner is given which goes to this GPU's experts."""
    ranks: int = config.layer.moe_ep_size
    if get_moe_a2a_backend().is_none():
        return 1 / ranks
    # An all-to-all delivers only the tokens that have a local route.
    remote = config.num_experts - config.num_local_experts
    return 1 / ranks / (1 - math.comb(remote, config.top_k) / math.comb(config.num_experts, config.top_k))
