"""Runs the installed Humming for `chord bench --compare humming`."""

import functools
import json
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

from peer import Call, Choice, Driver, Message, Routing, Rows, Weights, serve

GEMM_TYPES = {"indexed": "indexed", "contiguous": "grouped_contiguous", "masked": "grouped_masked"}
WEIGHTS: dict[str, Message] = {
    "int4": {"dtype": "uint4"},
    "int4-zeros": {"dtype": "uint4", "has_zero_point": True},
    "mxfp4": {"dtype": "float4e2m1", "scale_dtype": "float8e8m0"},
    "nvfp4": {"dtype": "float4e2m1", "scale_dtype": "float8e4m3", "scale_2_type": "tensor"},
}


def _name(schedule: Message) -> str:
    block, warp = ("x".join(map(str, schedule[key])) for key in ("block_shape", "warp_shape"))
    return (
        f"{schedule.get('mma_type', 'mma')} block {block} warp {warp} stages {schedule.get('num_stages', 0)} "
        f"ctas {schedule.get('num_ctas_per_sm', 1)}{' stream-K' if schedule.get('use_stream_k') else ''}"
    )


def _compute_config(call: Call) -> str:
    return json.dumps({"gemm_type": GEMM_TYPES[call.layout]})


def _packed_along_n(zeros: Any) -> Any:
    nibbles = zeros.int().unflatten(1, (-1, 8))
    return sum(nibbles[:, :, i] << 4 * i for i in range(8))


class Humming(Driver):
    package = "humming-kernels"
    fp8_group = 128  # values of a row that share a scale, as in vLLM; 0: the whole row

    def adopt(self, call: Call, weights: Weights) -> None:
        from humming.layer import HummingLayer

        inputs = {"dtype": call.output_type, "group_size": 0}
        if call.activations == "fp8":
            inputs = {"dtype": "float8e4m3", "group_size": self.fp8_group}
        with self.torch.device("cuda"):
            self._layer = HummingLayer(
                shape_n=call.n,
                shape_k=call.k,
                num_experts=call.experts,
                weight_config={"group_size": call.group, **WEIGHTS[call.weights]},
                input_config=inputs,
                pad_n_to_multiple=256,
                pad_k_to_multiple=128,
                torch_dtype=getattr(self.torch, call.output_type),
            )
        parts = {
            "weight": weights.words,
            "weight_scale": weights.scales,
            "weight_scale_2": weights.global_scale,
            "zero_point": None if weights.zeros is None else _packed_along_n(weights.zeros),
        }
        for name, values in parts.items():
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

    def bind(self, call: Call, choice: Choice, x: Rows, out: Any, routing: Routing) -> Callable[[], object]:
        torch = self.torch
        dtype = torch.int64 if call.layout == "contiguous" else torch.int32
        groups = call.k // (self.fp8_group or call.k)
        return functools.partial(
            self._layer,
            inputs=x.values,
            input_scale=None if x.scales is None else x.scales[:, None].repeat(1, groups),
            outputs=out,
            top_k=call.rows_per_input,
            valid_shape_m=choice.hint,
            compute_config=_compute_config(call),
            tuning_config=choice.settings,
            **{name: torch.tensor(values, dtype=dtype, device="cuda") for name, values in routing.items()},
        )

    def compile(self, calls: list[Call]) -> None:
        """Humming's compiler runs in processes of its own, so threads fill the cores."""
        from humming.kernel.humming import HummingKernel

        kernels: set[tuple[str, str, str]] = set()
        adopted = None
        for call in sorted(calls, key=lambda call: call.shape):
            if call.shape != adopted:
                self._adopt_blank(call)
                adopted = call.shape
            layer = self._layer.humming_config.to_str()
            kernels |= {(layer, _compute_config(call), choice.settings) for choice in self.choices(call)}
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            jobs = [pool.submit(HummingKernel.prepare_kernels, *kernel) for kernel in kernels]
            for count, job in enumerate(as_completed(jobs), 1):
                job.result()
                print(f"{self.package}: {count} of {len(jobs)} kernels are ready", file=sys.stderr)

    def _adopt_blank(self, call: Call) -> None:
        zeros = functools.partial(self.torch.zeros, call.experts, call.n, device="cuda")
        weights = Weights(
            zeros(call.k // 8, dtype=self.torch.int32),
            zeros(call.k // call.group, dtype=getattr(self.torch, call.scale_type)),
            self.torch.ones(call.experts, device="cuda") if call.weights == "nvfp4" else None,
            zeros(call.k // call.group, dtype=self.torch.uint8) if call.weights == "int4-zeros" else None,
        )
        self.adopt(call, weights)


if __name__ == "__main__":
    serve(Humming)
