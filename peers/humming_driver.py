"""Runs the installed Humming for `chord bench --compare humming`."""

import functools
import json
from collections.abc import Callable
from typing import Any

from peer import Call, Choice, Driver, Message, Routing, serve

GEMM_TYPES = {"indexed": "indexed", "contiguous": "grouped_contiguous", "masked": "grouped_masked"}
WEIGHTS = {
    "int4": {"dtype": "uint4", "scale_dtype": "bfloat16"},
    "mxfp4": {"dtype": "float4e2m1", "scale_dtype": "float8e8m0"},
    "nvfp4": {"dtype": "float4e2m1", "scale_dtype": "float8e4m3", "scale_2_type": "tensor"},
}


def _name(schedule: Message) -> str:
    block, warp = ("x".join(map(str, schedule[key])) for key in ("block_shape", "warp_shape"))
    return (
        f"{schedule.get('mma_type', 'mma')} block {block} warp {warp} stages {schedule.get('num_stages', 0)} "
        f"ctas {schedule.get('num_ctas_per_sm', 1)}{' stream-K' if schedule.get('use_stream_k') else ''}"
    )


class Humming(Driver):
    package = "humming-kernels"
    compiles = True

    def adopt(self, call: Call, words: Any, scales: Any, global_scale: Any) -> None:
        from humming.layer import HummingLayer

        with self.torch.device("cuda"):
            self._layer = HummingLayer(
                shape_n=call.n,
                shape_k=call.k,
                num_experts=call.experts,
                weight_config={"group_size": call.group, **WEIGHTS[call.weights]},
                input_config={"dtype": "bfloat16", "group_size": 0},
                pad_n_to_multiple=256,
                pad_k_to_multiple=128,
                torch_dtype=self.torch.bfloat16,
            )
        for name, values in {"weight": words, "weight_scale": scales, "weight_scale_2": global_scale}.items():
            if values is not None:
                parameter = getattr(self._layer, name)
                parameter.data.copy_(values.view(parameter.dtype).view(parameter.shape))
        self._layer.transform()

    def choices(self, call: Call) -> list[Choice]:
        """What its heuristics give for vLLM's estimate of the rows, for the true count, and by default."""
        from humming.tune import get_heuristics_config

        rows = get_heuristics_config(
            layer_config=self._layer.humming_config, gemm_type=GEMM_TYPES[call.layout]
        )
        found: dict[str, Choice] = {}
        for hint in (call.expected_rows, call.local_rows, call.output_rows):
            for low, high, schedule in rows:
                if low < hint <= high:
                    settings = json.dumps(schedule)
                    found.setdefault(
                        settings, Choice(_name(schedule), schedule["block_shape"][0], hint, settings)
                    )
        return list(found.values())

    def bind(self, call: Call, choice: Choice, x: Any, out: Any, routing: Routing) -> Callable[[], object]:
        torch = self.torch
        dtype = torch.int64 if call.layout == "contiguous" else torch.int32
        return functools.partial(
            self._layer,
            inputs=x,
            outputs=out,
            top_k=call.rows_per_input,
            valid_shape_m=choice.hint,
            compute_config=json.dumps({"gemm_type": GEMM_TYPES[call.layout]}),
            tuning_config=choice.settings,
            **{name: torch.tensor(values, dtype=dtype, device="cuda") for name, values in routing.items()},
        )


if __name__ == "__main__":
    serve(Humming)
