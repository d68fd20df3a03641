"""Runs the installed vLLM's Marlin MoE kernel for `chord bench --compare marlin`."""

import functools
import math
from collections.abc import Callable
from typing import Any

from peer import Call, Choice, Driver, Routing, Rows, Weights, grouped_rows, serve

CODE_TYPES = {"int4": "uint4b8", "int4-zeros": "uint4"}
BLOCKS = (8, 16, 32, 48, 64)
MOST_FILL = 0.9  # vLLM takes the least block that an expert's rows fill less than this


def aligned(call: Call, bounds: list[int], block: int) -> Routing:
    """Marlin has only the indexed layout, in which vLLM gives it grouped rows too."""
    ids: list[int] = []
    experts: list[int] = []
    for expert, rows in enumerate(grouped_rows(call, bounds)):
        ids += [*rows, *[call.output_rows] * (-len(rows) % block)]
        experts += [expert] * math.ceil(len(rows) / block)
    return {"sorted_ids": ids, "expert_ids": experts, "num_tokens_padded": [len(ids)]}


class Marlin(Driver):
    package = "vllm"

    def adopt(self, call: Call, weights: Weights) -> None:
        from vllm import _custom_ops
        from vllm.model_executor.layers.quantization.utils import marlin_utils

        if call.activations == "fp8":
            raise ValueError("its FP8 kernels do not run on Hopper")
        words, scales = weights.words, weights.scales.to(getattr(self.torch, call.output_type))
        sizes = {"size_k": call.k, "size_n": call.n}
        self._words = _custom_ops.gptq_marlin_moe_repack(words.mT.contiguous(), **sizes, num_bits=4)
        self._scales = marlin_utils.marlin_moe_permute_scales(
            scales.mT.contiguous(), **sizes, group_size=call.group
        )
        self._global_scale = self._zeros = None
        if weights.zeros is not None:
            groups = call.k // call.group
            zeros = [marlin_utils.marlin_zero_points(one.T.int(), groups, call.n, 4) for one in weights.zeros]
            self._zeros = self.torch.stack(zeros)
        if not call.weights.startswith("int4"):
            self._recode_fp4_scales(weights.global_scale)
        self._workspace = marlin_utils.marlin_make_workspace_new(
            words.device, marlin_utils.MARLIN_MAX_BLOCKS_PER_SM
        )

    def _recode_fp4_scales(self, global_scale: Any) -> None:
        from vllm.model_executor.layers.quantization.utils import marlin_utils_fp4 as fp4

        torch = self.torch
        if global_scale is None:
            self._scales = torch.stack([fp4.mxfp4_marlin_process_scales(one) for one in self._scales])
            return
        recoded = [fp4.nvfp4_marlin_process_scales(one, a_dtype=torch.bfloat16) for one in self._scales]
        scales, factors = zip(*recoded, strict=True)
        self._scales = torch.stack(scales)
        folded = fp4.nvfp4_marlin_process_global_scale(global_scale, torch.bfloat16)
        self._global_scale = folded / folded.new_tensor(factors)

    def choices(self, call: Call) -> list[Choice]:
        """vLLM's own block, from its estimate of the rows."""
        rows = math.ceil(call.tokens * call.experts / call.total_experts) * call.top_k
        if call.layout == "masked":
            rows = call.output_rows
        block = next((size for size in BLOCKS if rows / call.experts / size < MOST_FILL), BLOCKS[-1])
        return [Choice(f"block {block}", block, rows)]

    def bind(self, call: Call, choice: Choice, x: Rows, out: Any, routing: Routing) -> Callable[[], object]:
        from vllm import _custom_ops
        from vllm.scalar_type import scalar_types

        torch = self.torch
        if call.layout != "indexed":
            routing = aligned(call, routing["expert_layout"], choice.block)
        arrays = {
            name: torch.tensor(values, dtype=torch.int32, device="cuda") for name, values in routing.items()
        }
        return functools.partial(
            _custom_ops.moe_wna16_marlin_gemm,
            input=x.values,
            output=out,
            b_qweight=self._words,
            b_bias=None,
            b_scales=self._scales,
            global_scale=self._global_scale,
            b_qzeros=self._zeros,
            workspace=self._workspace,
            sorted_token_ids=arrays["sorted_ids"],
            expert_ids=arrays["expert_ids"],
            num_tokens_past_padded=arrays["num_tokens_padded"],
            topk_weights=torch.ones(len(x.values), call.rows_per_input, device="cuda"),
            moe_block_size=choice.block,
            top_k=call.rows_per_input,
            mul_topk_weights=False,
            b_q_type=getattr(scalar_types, CODE_TYPES.get(call.weights, "float4_e2m1f")),
            size_m=len(x.values),
            size_n=call.n,
            size_k=call.k,
            use_atomic_add=False,
            use_fp32_reduce=True,
            is_zp_float=False,
        )


if __name__ == "__main__":
    serve(Marlin)
