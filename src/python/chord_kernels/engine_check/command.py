"""Starts the installed vLLM on a small random model with each MoE backend, on one GPU. Reports whether
their logprobs agree, and the GPU time of a whole decoder layer. Exits with 1 if a backend fails or disagrees,
or if chord does not take the layers."""

import argparse
import contextlib
import json
import sys
import tempfile
from concurrent.futures import Future, TimeoutError
from concurrent.futures.process import BrokenProcessPool
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import torch

from chord_kernels import __version__, _native
from chord_kernels.engine_check import results
from chord_kernels.engine_check.engine import Engine, EngineFailure
from chord_kernels.engine_check.formats import FORMATS

Result = TypeVar("Result")

_SHARES = {"tp8": {"experts": 384, "width": 256}, "ep8": {"experts": 384, "width": 2048, "ranks": 8}}
_BACKENDS = {"kimi-k2": ("marlin", "humming", "chord"), "gpt-oss": ("triton", "humming", "chord")}
_EVERY_BACKEND = ("marlin", "triton", "humming", "chord")
_DECODE_BATCHES, _DECODE_PASSES, _PREFILL_PASSES = (1, 8, 64), 32, 4


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="chord-check-vllm", description=__doc__)
    add = parser.add_argument
    add("--model", choices=_BACKENDS, default="kimi-k2", help="the architecture (default: kimi-k2)")
    add("--share", choices=_SHARES, help="which GPU's share of Kimi's experts (default: tp8)")
    add("--weights", choices=FORMATS, help="the format of Kimi's experts (default: int4)")
    add("--backends", nargs="+", choices=_EVERY_BACKEND, help="the first is the reference")
    add("--layers", type=int, default=5, help="MoE layers, of up to 1.7 GB in each engine (default: 5)")
    add("--rounds", type=int, default=5, help="timings of each case (default: 5)")
    add("--no-compile", action="store_true", help="CUDA graphs without torch.compile, which starts sooner")
    add("--timeout", type=float, default=900, help="seconds to wait for an engine's step (default: 900)")
    add("--logs", type=Path, default=Path("chord-check-logs"), help="folder for the engines' logs")
    add("--json", type=Path, help="also write the report to this file")
    options = parser.parse_args(arguments)
    if options.model == "gpt-oss":
        if options.share or options.weights:
            parser.error("--model gpt-oss is whole and in MXFP4, so it takes neither --share nor --weights")
        options.share, options.weights = "gpt-oss", "mxfp4"
    options.share, options.weights = options.share or "tp8", options.weights or "int4"
    options.backends = options.backends or _BACKENDS[options.model]
    if options.layers < 2 or options.rounds < 1:
        parser.error("--layers must be at least 2, and --rounds at least 1")
    if len(set(options.backends)) < 2:
        parser.error("--backends must name at least two, to compare them")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: the folder {options.json.parent} does not exist")
    try:
        _native.check_model(**FORMATS[options.weights].served_as)
    except ValueError as error:
        parser.error(f"--weights: {error}")
    return options


class _Comparison:
    def __init__(self, options: argparse.Namespace, stack: contextlib.ExitStack) -> None:
        self.options = options
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="chord-check-")))
        options.logs.mkdir(parents=True, exist_ok=True)
        label = options.share if options.weights == "int4" else f"{options.share}-{options.weights}"
        self.engines: dict[str, Engine] = {}
        for name in dict.fromkeys(options.backends):
            variables = {} if name == "chord" else {"CHORD_DISABLE": "1"}
            self.engines[name] = Engine(options.logs / f"{label}-{name}.log", variables)
            stack.callback(self.engines[name].close)

    def run(self) -> dict[str, Any]:
        from chord_kernels.engine_check import checkpoint, gpt_oss, probes  # these need vLLM's dependencies

        kind = gpt_oss.GptOss if self.options.model == "gpt-oss" else checkpoint.Model
        sizes = _SHARES.get(self.options.share, {})
        model = kind(layers=self.options.layers, weights=self.options.weights, **sizes)
        _progress(f"Writing a checkpoint of {model.layers} MoE layers")
        checkpoint.write(model, self.folder)
        torch.cuda.empty_cache()

        _progress(f"Starting {', '.join(self.engines)}, with logs in {self.options.logs}")
        experts = self._all(lambda name: (probes.start, self.folder, self._flags(name), model.ranks))
        logprobs = self._all(lambda _: (probes.logprobs,))
        cases = {f"decode {batch}": (batch, 1, _DECODE_PASSES) for batch in _DECODE_BATCHES}
        cases[f"prefill {probes.PREFILL_TOKENS}"] = (1, probes.PREFILL_TOKENS, _PREFILL_PASSES)
        for batch, length, _ in cases.values():
            self._all(lambda _, b=batch, n=length: (probes.warm_up, b, n))

        _progress("Timing, one engine at a time")
        times: dict[str, dict[str, list[list[float]]]] = {n: {c: [] for c in cases} for n in self.engines}
        for seed in range(self.options.rounds):
            for case, shape in cases.items():
                for name, engine in self.engines.items():
                    times[name][case].append(
                        self._wait(name, engine.submit(probes.layer_times, *shape, seed))
                    )

        first, reference = next(iter(self.engines.items()))
        self._wait(first, reference.submit(probes.zero_experts))
        zeroed = self._wait(first, reference.submit(probes.logprobs))
        control = results.distance(zeroed, logprobs[first])["prefill"] or 0.0
        backends = {}
        for name in self.engines:
            found = results.distance(logprobs[name], logprobs[first])
            backends[name] = {
                "experts": experts[name],
                "logprob": found,
                "agrees": control > 0 and results.agrees(found, control),
                "layer": {case: results.summary(rounds) for case, rounds in times[name].items()},
            }
        return {
            "gpu": torch.cuda.get_device_name(),
            "vllm": metadata.version("vllm"),
            "torch": torch.__version__,
            "chord": __version__,
            "share": self.options.share,
            "weights": model.weights,
            "layers": model.layers,
            "rounds": self.options.rounds,
            "compiled": not self.options.no_compile,
            "control": control,
            "backends": backends,
        }

    def chord_served(self) -> bool:
        return "chord" not in self.engines or " is serving " in self.engines["chord"].log.read_text()

    def _flags(self, name: str) -> dict[str, Any]:
        flags: dict[str, Any] = {} if name == "chord" else {"moe_backend": name}
        if self.options.no_compile:
            flags["compilation_config"] = {"mode": 0, "cudagraph_mode": "FULL_DECODE_ONLY"}
        return flags

    def _all(self, call_of: Any) -> dict[str, Any]:
        futures = {name: engine.submit(*call_of(name)) for name, engine in self.engines.items()}
        return {name: self._wait(name, future) for name, future in futures.items()}

    def _wait(self, name: str, future: Future[Result]) -> Result:
        try:
            return future.result(self.options.timeout)
        except (EngineFailure, BrokenProcessPool, TimeoutError) as error:
            cause = str(error) or f"no answer in {self.options.timeout:g} s"
            raise EngineFailure(f"the {name} engine failed: {cause}. See {self.engines[name].log}") from error


def _progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def main(arguments: list[str] | None = None) -> int:
    options = _parse(arguments)
    if not list(metadata.distributions(name="vllm")) or not torch.cuda.is_available():
        _progress("chord-check-vllm: this needs an installed vLLM and a GPU")
        return 3
    try:
        with contextlib.ExitStack() as stack:
            comparison = _Comparison(options, stack)
            report = comparison.run()
        print(results.table(report))
        if options.json:
            options.json.write_text(json.dumps(report, indent=1) + "\n")
        if not comparison.chord_served():
            raise EngineFailure(f"chord did not take the layers. See {comparison.engines['chord'].log}")
        if not report["control"]:
            raise EngineFailure("zeroing the reference's experts moved no logprob, so agreement is unknown")
    except (EngineFailure, OSError) as error:
        _progress(f"chord-check-vllm: {error}")
        return 1
    return 0 if all(backend["agrees"] for backend in report["backends"].values()) else 1
