"""The log lines that say who serves each layer, and CHORD_REQUIRE."""

import functools
import logging
import os
import sys
from collections.abc import Sequence
from typing import Any

from chord_kernels import __version__, _native
from chord_kernels.serving.card import losing_verdict
from chord_kernels.serving.projection import Projection
from chord_kernels.serving.support import Declined, Unknown, switched_on

_TYPICAL_ROWS = (1, 8, 64, 512, 4096, 32768)


@functools.cache
def say_once(message: str, level: int = logging.INFO) -> None:
    # vLLM shows only the loggers under its own.
    logging.getLogger("vllm.chord" if "vllm" in sys.modules else "chord_kernels").log(level, message)


def serving(layout: str, projections: Sequence[Projection]) -> None:
    name, arch = _native.describe_device()
    format, sources = projections[0].checkpoint.packed_format, set()
    for p in projections:
        for rows in _TYPICAL_ROWS:
            card, from_environment = _native.entry_of(layout, (p.experts, p.n, p.k), rows, format)
            table = (
                os.path.join(os.environ["CHORD_TABLES"], f"{arch}.json")
                if from_environment
                else "the built-in table"
            )
            sources.add(f"{table} ({card})" if card else "the heuristic")
    tables = " and ".join(sorted(sources))
    kind = "fused" if layout == "layer" else layout
    weights = format.removesuffix("-fp8")
    if weights != "int4":
        kind += f" {weights.upper()}"
    rows_in = "" if weights == format else " with FP8 activations"
    say_once(f"chord {__version__} is serving {kind} MoE layers{rows_in} on the {name}, from {tables}")
    if verdict := losing_verdict(projections[0]):
        say_once(f"For these layers on the {name}, `chord qualify` found: {verdict.text}", logging.WARNING)


def left(layer: Any, experts: int, engine: str, reason: Declined) -> None:
    """For a layer that has its parameters. Their size tells a 4-bit layer, whatever its method is."""
    weights = experts * layer.hidden_size * layer.intermediate_size_per_partition
    largest = max((p.nbytes for name, p in layer.named_parameters() if "w2" in name), default=0)
    has_four_bits = 4 <= 8 * largest / weights < 6  # an engine may pad them
    if has_four_bits:
        _stop_if_required(f"{layer.layer_name} would be left to {engine}", reason)
    level = logging.WARNING if has_four_bits and isinstance(reason, Unknown) else logging.INFO
    say_once(f"chord leaves an MoE layer to {engine}: {reason}", level)


def switched_off(engine: str, reason: Declined) -> None:
    _stop_if_required(f"every layer would be left to {engine}", reason)
    say_once(f"chord {__version__} leaves every layer to {engine}: {reason}", logging.WARNING)


def loaded(engine: str, is_taken: Sequence[bool]) -> None:
    """Takes a flag for each MoE layer of a model."""
    if is_taken:
        taken, count = sum(is_taken), len(is_taken)
        say_once(f"chord took {taken} of {count} MoE layers, and left {count - taken} to {engine}")


def _stop_if_required(outcome: str, reason: Declined) -> None:
    if switched_on("CHORD_REQUIRE"):
        raise ValueError(f"CHORD_REQUIRE is set, but {outcome}: {reason}") from reason


def left_block(reason: Declined) -> None:
    say_once(f"chord leaves the router and the shared expert to vLLM: {reason}", logging.WARNING)
