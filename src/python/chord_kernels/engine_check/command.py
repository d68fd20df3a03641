"""Starts the installed vLLM with chord and with other MoE backends, on your checkpoint or a small random one.
Reports whether their logprobs agree, their perplexity and their times. Exits with 1 if a backend fails or
disagrees, or if chord takes no layer."""

import argparse
import json
import re
from importlib import metadata
from pathlib import Path
from pydoc_data import topics

import torch

from chord_kernels import _native
from chord_kernels.engine_check import probes, results
from chord_kernels.engine_check.comparison import SHARES, compare, progress
from chord_kernels.engine_check.engine import EngineFailure
from chord_kernels.engine_check.formats import FORMATS

_GENERATED = {"kimi-k2": ("marlin", "humming", "chord"), "gpt-oss": ("triton", "humming", "chord")}
_BACKENDS = ("default", "marlin", "triton", "humming", "chord")
_HUB_NAME = r"\w[\w.-]*/\w[\w.-]*"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="chord-check-vllm", description=__doc__)
    add = parser.add_argument
    add(
        "--model",
        default="kimi-k2",
        help="a folder or a Hub name; or kimi-k2 (default) or gpt-oss, generated",
    )
    add("--backends", nargs="+", choices=_BACKENDS, help="the first is the reference; default is vLLM's own")
    add("--tp", type=int, default=1, help="tensor-parallel ranks")
    add("--dp", type=int, default=1, help="data-parallel ranks")
    add("--ep", action="store_true", help="expert parallelism over all ranks")
    add(
        "--lora",
        nargs="*",
        type=Path,
        metavar="FOLDER",
        help="with these LoRA adapters; for kimi-k2, by default two random ones",
    )
    add("--trust-remote-code", action="store_true", help="as vLLM's")
    add("--engine-arguments", type=json.loads, default={}, metavar="JSON", help="more, for vLLM's LLM class")
    add("--rounds", type=int, default=5, help="timings of each case (default: 5)")
    add("--no-compile", action="store_true", help="CUDA graphs without torch.compile, which starts sooner")
    add("--timeout", type=float, default=900, help="seconds to wait for an engine's step (default: 900)")
    add("--logs", type=Path, default=Path("chord-check-logs"), help="folder for the engines' logs")
    add("--json", type=Path, help="also write the report to this file")
    add = parser.add_argument_group("for your checkpoint").add_argument
    add("--text", type=Path, help="a UTF-8 file to score (default: Python's language reference)")
    add("--tokens", type=int, help="how much of the text to score, at most (default: 32768)")
    add = parser.add_argument_group("for a generated model").add_argument
    add("--share", choices=SHARES, help="which GPU's share of Kimi's experts (default: tp8)")
    add("--weights", choices=FORMATS, help="the format of Kimi's experts (default: int4)")
    add("--layers", type=int, help="MoE layers, of up to 1.7 GB in each engine (default: 5)")
    parser.set_defaults(most_rank=16)
    return parser


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = _parser()
    options = parser.parse_args(arguments)
    for name in ("tp", "dp", "rounds"):
        if getattr(options, name) < 1:
            parser.error(f"--{name} must be at least 1")
    if options.ep and options.tp * options.dp == 1:
        parser.error("--ep needs several ranks: give --tp or --dp")
    if not isinstance(options.engine_arguments, dict):
        parser.error("--engine-arguments must be a JSON object")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: the folder {options.json.parent} does not exist")
    (_complete_generated if options.model in _GENERATED else _complete_own)(parser, options)
    if options.lora is not None:
        _complete_lora(parser, options)
    options.backends = list(
        dict.fromkeys(options.backends or _GENERATED.get(options.model, ("default", "chord")))
    )
    if len(options.backends) < 2:
        parser.error("--backends must name at least two, to compare them")
    return options


def _refuse(parser: argparse.ArgumentParser, options: argparse.Namespace, names: str, why: str) -> None:
    for name in names.split():
        if getattr(options, name) is not None:
            parser.error(f"--{name} is {why}")


def _complete_generated(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    _refuse(parser, options, "text tokens", "for a trained checkpoint: name one with --model")
    if options.model == "gpt-oss":
        if options.share or options.weights:
            parser.error("--model gpt-oss is whole and in MXFP4, so it takes neither --share nor --weights")
        options.share, options.weights = "gpt-oss", "mxfp4"
    if options.share == "ep8" and options.tp * options.dp > 1:
        parser.error("--share ep8 is one rank's part, so it takes neither --tp nor --dp")
    options.share, options.weights = options.share or "tp8", options.weights or "int4"
    options.layers = 5 if options.layers is None else options.layers
    if options.layers < 2:
        parser.error("--layers must be at least 2")
    try:
        _native.check_model(**FORMATS[options.weights].served_as)
    except ValueError as error:
        parser.error(f"--weights: {error}")


def _complete_own(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    if not (Path(options.model).is_dir() or re.fullmatch(_HUB_NAME, options.model)):
        parser.error(
            f"--model {options.model} is no folder, nor a Hub name, nor one of {', '.join(_GENERATED)}"
        )
    _refuse(parser, options, "share weights layers", "for a generated model, not for a checkpoint")
    options.tokens = 32768 if options.tokens is None else options.tokens
    if options.tokens < probes.LEAST_TOKENS:
        parser.error(f"--tokens must be at least {probes.LEAST_TOKENS}")
    try:
        text = options.text.read_text("utf-8-sig") if options.text else "\n".join(topics.topics.values())
    except (OSError, UnicodeError) as error:
        parser.error(f"--text: {error}")
    if len(text) < probes.LEAST_TOKENS:
        parser.error(f"--text: {options.text} must have at least {probes.LEAST_TOKENS} characters")
    options.text = text


def _complete_lora(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    """Humming has no LoRA."""
    if not options.lora and (options.model != "kimi-k2" or options.share != "tp8"):
        parser.error("--lora needs a folder: random adapters are only for kimi-k2's share tp8")
    for folder in options.lora:
        try:
            rank = int(json.loads((folder / "adapter_config.json").read_bytes())["r"])
        except (OSError, ValueError, LookupError, TypeError, OverflowError) as error:
            parser.error(f"--lora: {folder} is no PEFT adapter: {error!r}")
        options.most_rank = max(options.most_rank, 1 << (rank - 1).bit_length())
    options.backends = options.backends or ["marlin", "chord"]


def main(arguments: list[str] | None = None) -> int:
    options = _parse(arguments)
    if not list(metadata.distributions(name="vllm")) or not torch.cuda.is_available():
        progress("chord-check-vllm: this needs an installed vLLM and a GPU")
        return 3
    try:
        report = compare(options)
        print(results.table(report))
        if options.json:
            options.json.write_text(json.dumps(report, indent=1) + "\n")
        if "chord" in report["backends"] and not report["backends"]["chord"]["taken"]:
            raise EngineFailure(f"chord took no layer. Its log in {options.logs} says why")
        if not report["control"]:
            raise EngineFailure(
                f"the reference {results.control_of(report)} gave no measure, so agreement is unknown"
            )
    except (EngineFailure, OSError) as error:
        progress(f"chord-check-vllm: {error}")
        return 1
    return 0 if all(backend["agrees"] for backend in report["backends"].values()) else 1
