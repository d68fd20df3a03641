"""chord's own experts for vLLM's modular kernel, which adds the all-to-all around them."""

import functools
from typing import Any

import torch
from torch import Tensor
from vllm import envs
from vllm.forward_context import get_forward_context
from vllm.model_executor.layers.fused_moe import modular_kernel
from vllm.model_executor.layers.fused_moe.experts.lora_experts_mixin import LoRAExpertsMixin
from vllm.model_executor.layers.fused_moe.topk_weight_and_reduce import (
    TopKWeightAndReduceDelegate,
    TopKWeightAndReduceNoOP,
)

from chord_kernels import operator
from chord_kernels.serving import all_to_all
from chord_kernels.serving.for_vllm import lora
from chord_kernels.serving.projection import Projection


def _already_chosen(*question: Any) -> bool:
    return True


def tokens_of_all_ranks() -> int | None:
    ranks = get_forward_context().dp_metadata
    return None if ranks is None else int(ranks.num_tokens_across_dp_cpu.sum())


class ChordExperts(modular_kernel.FusedMoEExpertsModular):
    """Experts whose first GEMM applies the activation."""

    # The base class demands these, but vLLM's selection never sees this class: choice.py has the rules.
    _supports_current_device = _supports_no_act_and_mul = staticmethod(_already_chosen)
    _supports_quant_scheme = _supports_activation = _supports_parallel_config = staticmethod(_already_chosen)

    projections: list[Projection]  # vLLM makes the object, so these are set afterwards

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "post_gemm2_hook" and value is not None:
            raise ValueError("this model sets a post_gemm2_hook, which chord lacks: set CHORD_DISABLE=1")
        super().__setattr__(name, value)

    def moe_problem_size(self, a1: Tensor, w1: Tensor, w2: Tensor, topk_ids: Tensor) -> tuple[int, ...]:
        rows, hidden = a1.shape[-2:]
        return len(w1), rows, self.projections[0].n, hidden, topk_ids.shape[1]


class ChordFusedExperts(LoRAExpertsMixin, ChordExperts):
    """The whole layer in one call, for rows that arrive with their routes."""

    @staticmethod
    def activation_format() -> Any:
        """Rows whose routes are all -1 may hold anything."""
        formats = modular_kernel.FusedMoEActivationFormat
        return getattr(formats, "PaddedStandard", formats.Standard)

    def finalize_weight_and_reduce_impl(self) -> Any:
        return TopKWeightAndReduceNoOP()

    def workspace_shapes(self, tokens: int, n: int, hidden: int, *_: Any) -> tuple[tuple[int, ...], ...]:
        return (0,), (0,), (tokens, hidden)

    def apply(
        self,
        output: Tensor,
        hidden_states: Tensor,
        w1: Tensor,
        w2: Tensor,
        topk_weights: Tensor,
        topk_ids: Tensor,
        activation: Any,
        global_num_experts: int,
        expert_map: Tensor | None,
        a1q_scale: Tensor | None,
        a2_scale: None,
        workspace13: Tensor,
        workspace2: Tensor,
        expert_tokens_meta: Any,
        apply_router_weight_on_input: bool,
    ) -> None:
        gate_up, down = self.projections
        layer: Any = (
            functools.partial(lora.run, self)
            if lora.has_adapters(self)
            else functools.partial(operator.moe, x_scale=all_to_all.scales_of(hidden_states, a1q_scale))
        )
        layer(
            hidden_states.contiguous(),
            gate_up.packed_weight(w1),
            down.packed_weight(w2),
            (topk_ids if topk_ids.dtype.is_signed else topk_ids.view(torch.int32)).contiguous(),
            topk_weights.contiguous(),
            expert_map,
            expected_rows=self._expected_rows(expert_tokens_meta),
            outputs=output,
            batch_invariant=bool(envs.VLLM_BATCH_INVARIANT),
        )

    def _expected_rows(self, received: Any) -> int | None:
        """An all-to-all drops tokens or pads them, so the rows that arrive do not tell this rank's share."""
        moe = self.moe_config
        if not moe.moe_parallel_config.use_all2all_kernels:
            return None
        if received is not None and received.expert_num_tokens_cpu is not None:
            return int(received.expert_num_tokens_cpu.sum())
        if (tokens := tokens_of_all_ranks()) is None:
            return None
        return int(-(-tokens * moe.experts_per_token * moe.num_local_experts // moe.num_experts))


class ChordMaskedExperts(ChordExperts):
    """Two masked GEMMs, for rows that arrive in a block for each expert. The all-to-all weights and sums."""

    @staticmethod
    def activation_format() -> Any:
        return modular_kernel.FusedMoEActivationFormat.BatchedExperts

    def finalize_weight_and_reduce_impl(self) -> Any:
        return TopKWeightAndReduceDelegate()

    def supports_packed_ue8m0_act_scales(self) -> bool:
        """Asks DeepEP for scales that are powers of two."""
        return self.quant_dtype is not None

    def workspace_shapes(self, rows: int, n: int, hidden: int, *_: Any) -> tuple[tuple[int, ...], ...]:
        """vLLM lays the output over the first workspace, so the activated rows take the second."""
        down = self.projections[1]
        return (0,), (down.experts * rows, down.k), (down.experts, rows, hidden)

    def apply(
        self,
        output: Tensor,
        hidden_states: Tensor,
        w1: Tensor,
        w2: Tensor,
        topk_weights: Tensor,
        topk_ids: Tensor,
        activation: Any,
        global_num_experts: int,
        expert_map: Tensor | None,
        a1q_scale: Tensor | None,
        a2_scale: None,
        workspace13: Tensor,
        workspace2: Tensor,
        expert_tokens_meta: Any,
        apply_router_weight_on_input: bool,
    ) -> None:
        routes = (tokens_of_all_ranks() or len(topk_ids)) * topk_ids.shape[1]
        gate_up, down = self.projections
        all_to_all.through_experts(
            hidden_states.contiguous(),
            a1q_scale,
            [gate_up.packed_weight(w1), down.packed_weight(w2)],
            expert_tokens_meta.expert_num_tokens.int(),
            [workspace2, output.view(-1, down.n)],
            expected_m=-(-routes // self.moe_config.num_experts),
            batch_invariant=bool(envs.VLLM_BATCH_INVARIANT),
        )
