"""Starts an engine for each backend, and gathers its logprobs and times."""

import argparse
import contextlib
import sys
import tempfile
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from chord_kernels import __version__
from chord_kernels.engine_check import probes, results
from chord_kernels.engine_check.engine import EngineFailure
from chord_kernels.engine_check.ranks import NO_COMPILE, Ranks, Sharding

SHARES = {"tp8": {"experts": 384, "width": 256}, "ep8": {"experts": 384, "width": 2048, "ranks": 8}}
_DECODE_BATCHES, _DECODE_PASSES, _PREFILL_PASSES = (1, 2, 4, 8, 64), 32, 4


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def compare(options: argparse.Namespace) -> dict[str, Any]:
    """`options.text` is None for a generated model."""
    options.logs.mkdir(parents=True, exist_ok=True)
    sharding = Sharding(options.tp, options.dp, options.ep, torch.cuda.device_count())
    found: dict[str, dict[str, Any]] = {}
    with tempfile.TemporaryDirectory(prefix="chord-check-") as folder:
        if options.text is None:
            model = _write_checkpoint(options, Path(folder))
            found = _Engines(options, options.backends, sharding).run(folder, model.ranks)
        else:  # two copies of a real model may not fit
            for name in options.backends:
                found |= _Engines(options, [name], sharding).run(options.model, 1)
    reference = found[options.backends[0]]
    wanted = reference["logprobs"][0]
    control = results.distance(reference["zeroed"], wanted)["prefill"] or 0.0
    return {
        "gpu": torch.cuda.get_device_name(),
        "vllm": metadata.version("vllm"),
        "torch": torch.__version__,
        "chord": __version__,
        **_subject(options),
        "tp": sharding.tp,
        "dp": sharding.dp,
        "ep": sharding.ep,
        "shared_gpu": sharding.shares_a_gpu,
        "tokens": sum(map(len, wanted["prefill"])),
        "rounds": options.rounds,
        "compiled": not (options.no_compile or sharding.shares_a_gpu),
        "adapters": len(options.lora or []),
        "control": control,
        "backends": {
            name: backend["layers"] | results.judged(backend["logprobs"], wanted, control) | backend["times"]
            for name, backend in found.items()
        },
    }


def _subject(options: argparse.Namespace) -> dict[str, Any]:
    if options.text is not None:
        return {"model": options.model}
    return {"share": options.share, "weights": options.weights, "layers": options.layers}


def _write_checkpoint(options: argparse.Namespace, folder: Path) -> Any:
    from chord_kernels.engine_check import adapters, checkpoint, gpt_oss  # these need vLLM's dependencies

    kind = gpt_oss.GptOss if options.model == "gpt-oss" else checkpoint.Model
    model = kind(layers=options.layers, weights=options.weights, **SHARES.get(options.share, {}))
    progress(f"Writing a checkpoint of {model.layers} MoE layers")
    checkpoint.write(model, folder)
    if options.lora == []:
        options.lora = [folder / f"adapter-{seed}" for seed in (1, 2)]
        for seed, place in enumerate(options.lora, 1):
            adapters.write(model, place, seed)
    torch.cuda.empty_cache()
    return model


class _Engines:
    """Those that run side by side."""

    def __init__(self, options: argparse.Namespace, names: Sequence[str], sharding: Sharding) -> None:
        self.options, self.names, self.sharding = options, names, sharding
        self.engines: dict[str, Ranks] = {}

    def run(self, model: str, shares: int) -> dict[str, dict[str, Any]]:
        options = self.options
        progress(f"Starting {', '.join(self.names)}, with logs in {options.logs}")
        with contextlib.ExitStack() as stack:
            for name in self.names:
                variables = {} if name == "chord" else {"CHORD_DISABLE": "1"}
                self.engines[name] = Ranks(
                    options.logs / f"{self._label}-{name}.log", variables, self.sharding
                )
                stack.callback(self.engines[name].close)
            self._on_all(lambda name: (probes.start, model, self._arguments(name), shares))
            if options.text is not None:
                self._on_all(lambda _: (probes.read, options.text, options.tokens))
            layers = self._on_all(lambda _: (probes.layers,))
            adapters = [str(folder.resolve()) for folder in options.lora or []]
            self._on_all(lambda _: (probes.use_adapters, [*adapters, None] if adapters else []))
            logprobs = self._on_all(lambda _: (probes.logprobs,))
            self._on_all(lambda _: (probes.use_adapters, adapters))
            times = {} if self.sharding.shares_a_gpu else self._times()
            found = {
                name: {"layers": layers[name][0], "logprobs": logprobs[name], "times": times.get(name, {})}
                for name in self.names
            }
            if (first := options.backends[0]) in found:
                self._on(first, *((probes.use_adapters, []) if adapters else (probes.zero_experts,)))
                found[first]["zeroed"] = self._on(first, probes.logprobs)[0]
        return found

    @property
    def _label(self) -> str:
        if self.options.text is not None:
            return Path(self.options.model).resolve().name
        return str(self.options.share) + (
            "" if self.options.weights == "int4" else f"-{self.options.weights}"
        )

    def _arguments(self, name: str) -> dict[str, Any]:
        options = self.options
        arguments: dict[str, Any] = {} if name in ("chord", "default") else {"moe_backend": name}
        arguments |= {} if options.text is None else probes.FOR_A_REAL_MODEL
        if options.lora:
            arguments |= {
                "enable_lora": True,
                "max_loras": len(options.lora),
                "max_lora_rank": options.most_rank,
            }
        arguments |= {"trust_remote_code": options.trust_remote_code} | self.sharding.arguments
        return arguments | (NO_COMPILE if options.no_compile else {}) | dict(options.engine_arguments)

    def _times(self) -> dict[str, dict[str, Any]]:
        """A real model may have several kinds of layer, so its whole pass is timed."""
        is_real = self.options.text is not None
        unit, probe = ("pass", probes.pass_times) if is_real else ("layer", probes.layer_times)
        length = probes.PASSAGE_TOKENS if is_real else probes.PREFILL_TOKENS
        prefill = probes.PREFILL_TOKENS // length, length, _PREFILL_PASSES
        cases = {f"decode {batch}": (probe, batch, 1, _DECODE_PASSES) for batch in _DECODE_BATCHES}
        cases[f"prefill {probes.PREFILL_TOKENS}"] = (probe, *prefill)
        if self.options.lora and not is_real:  # vLLM's LoRA kernels take the host so long that the GPU waits
            cases[f"busy {probes.PREFILL_TOKENS}"] = (probes.busy_layer_times, *prefill)
        for _, batch, length, _ in cases.values():
            self._on_all(lambda _, b=batch, n=length: (probes.warm_up, b, n))  # type: ignore[misc]
        progress("Timing, one engine at a time")
        rounds: dict[str, dict[str, list[list[float]]]] = {n: {c: [] for c in cases} for n in self.names}
        for seed in range(self.options.rounds):
            for case, call in cases.items():
                for name in self.names:
                    rounds[name][case].append(self._on(name, *call, seed)[0])
        return {
            name: {unit: {case: results.summary(times) for case, times in by_case.items()}}
            for name, by_case in rounds.items()
        }

    def _on(self, name: str, *call: Any) -> list[Any]:
        return self._wait(name, self.engines[name].submit(*call))

    def _on_all(self, call_of: Callable[[str], tuple[Any, ...]]) -> dict[str, list[Any]]:
        waits = {name: engine.submit(*call_of(name)) for name, engine in self.engines.items()}
        return {name: self._wait(name, wait) for name, wait in waits.items()}

    def _wait(self, name: str, wait: Callable[[float], list[Any]]) -> list[Any]:
        try:
            return wait(self.options.timeout)
        except EngineFailure as error:
            raise EngineFailure(f"the {name} engine failed: {error}") from error
