"""Runs the installed vLLM's CUTLASS kernel for W4AFP8, for `chord bench --compare cutlass`.

It takes only rows that are sorted by expert. Sorting them, and putting the outputs back, is not timed.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from peer import Call, Choice, Driver, Routing, Rows, Weights, grouped_rows, serve


def rows_of_each_expert(call: Call, routing: Routing, block: int) -> Sequence[Sequence[int]]:
    if call.layout != "indexed":
        return grouped_rows(call, routing["expert_layout"])
    rows: list[list[int]] = [[] for _ in range(call.experts)]
    for slot, row in enumerate(routing["sorted_ids"][: routing["num_tokens_padded"][0]]):
        if (expert := routing["expert_ids"][slot // block]) >= 0 and row < call.output_rows:
            rows[expert].append(row)
    return rows


class Cutlass(Driver):
    package = "vllm"

    def adopt(self, call: Call, weights: Weights) -> None:
        from vllm import _custom_ops as ops
        from vllm.model_executor.layers.quantization.utils.quant_utils import convert_bf16_scales_to_fp8

        if (call.weights, call.activations, call.group) != ("int4", "fp8", 128):
            raise ValueError("it has only --weights int4 --activations fp8 --group-size 128")
        signed = (weights.words.view(self.torch.uint8) ^ 0x88).view(self.torch.int32)
        self.torch.cuda.synchronize()  # the encoder has a stream of its own
        self._words, self._word_strides = ops.cutlass_encode_and_reorder_int4b_grouped(signed)
        by_channel = functools.partial(ops.scaled_fp8_quant, use_per_token_if_dynamic=True)
        scales, self._channel_scales = convert_bf16_scales_to_fp8(by_channel, weights.scales)
        self._scales = ops.cutlass_pack_scale_fp8(scales.mT.contiguous())

    def choices(self, call: Call) -> list[Choice]:
        return [Choice("its own heuristic", 16, call.output_rows)]

    def bind(self, call: Call, choice: Choice, x: Rows, out: Any, routing: Routing) -> Callable[[], object]:
        from vllm import _custom_ops as ops

        torch = self.torch
        integers = functools.partial(torch.tensor, dtype=torch.int64, device="cuda")
        spans = rows_of_each_expert(call, routing, choice.block)
        self._rows = integers([*itertools.chain(*spans)])
        # As in vLLM, there is room for every route, and the heuristic goes by that.
        sources = torch.nn.functional.pad(self._rows, (0, len(out) - len(self._rows))) // call.rows_per_input
        self._sorted_out = torch.empty_like(out)
        return functools.partial(
            ops.cutlass_w4a8_moe_mm,
            self._sorted_out,
            x.values.view(torch.uint8)[sources].view(x.values.dtype),
            self._words,
            x.scales[sources, None],
            self._channel_scales,
            self._scales,
            call.group,
            expert_offsets=integers([0, *itertools.accumulate(map(len, spans))][:-1]),
            problem_sizes=integers([(call.n, len(span), call.k) for span in spans]).int(),
            a_strides=integers([call.k] * call.experts),
            b_strides=self._word_strides,
            c_strides=integers([call.n] * call.experts),
            group_scale_strides=integers([(call.n, 0)] * call.experts),
        )

    def deliver(self, out: Any) -> None:
        out[self._rows] = self._sorted_out[: len(self._rows)]


if __name__ == "__main__":
    serve(Cutlass)
