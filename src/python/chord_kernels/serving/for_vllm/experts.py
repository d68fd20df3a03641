"""The fused layer, as the experts of vLLM's modular kernel, which adds the all-to-all around it."""

from typing import Any

import torch
from torch import Tensor
from vllm import envs
from vllm.forward_context import get_forward_context
from vllm.model_executor.layers.fused_moe import modular_kernel
from vllm.model_executor.layers.fused_moe.topk_weight_and_reduce import TopKWeightAndReduceNoOP

from chord_kernels import operator
from chord_kernels.serving.projection import Projection


def _already_chosen(*question: Any) -> bool:
    return True


class ChordFusedExperts(modular_kernel.FusedMoEExpertsModular):
    # The base class demands these, but vLLM's selection never sees this class: choice.py has the rules.
    _supports_current_device = _supports_no_act_and_mul = staticmethod(_already_chosen)
    _supports_quant_scheme = _supports_activation = _supports_parallel_config = staticmethod(_already_chosen)

    projections: list[Projection]  # vLLM makes the object, so these are set afterwards

    @staticmethod
    def activation_format() -> Any:
        """Rows whose routes are all -1 may hold anything."""
        formats = modular_kernel.FusedMoEActivationFormat
        return getattr(formats, "PaddedStandard", formats.Standard)

    def finalize_weight_and_reduce_impl(self) -> Any:
        return TopKWeightAndReduceNoOP()

    def moe_problem_size(self, a1: Tensor, w1: Tensor, w2: Tensor, topk_ids: Tensor) -> tuple[int, ...]:
        tokens, hidden = a1.shape
        return len(w1), tokens, self.projections[0].n, hidden, topk_ids.shape[1]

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
        a1q_scale: None,
        a2_scale: None,
        workspace13: Tensor,
        workspace2: Tensor,
        expert_tokens_meta: Any,
        apply_router_weight_on_input: bool,
    ) -> None:
        gate_up, down = self.projections
        operator.moe(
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
        if (ranks := get_forward_context().dp_metadata) is None:
            return None
        routes = int(ranks.num_tokens_across_dp_cpu.sum()) * moe.experts_per_token
        return int(-(-routes * moe.num_local_experts // moe.num_experts))
