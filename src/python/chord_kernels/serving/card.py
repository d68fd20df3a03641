"""Whether chord serves a layer on this GPU, by what was measured on it."""

import functools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from chord_kernels import _native
from chord_kernels.serving.projection import Projection
from chord_kernels.serving.support import Declined, require, switched_on

_ALLOW = "CHORD_ALLOW_UNMEASURED"
_KEY = ("device", "kernels", "experts", "n", "k")


class Verdict(NamedTuple):
    """Of `chord qualify`, where a peer was faster in decode, in prefill or in both."""

    text: str
    wins_a_phase: bool


def require_served(
    layouts: Sequence[str], projections: Sequence[Projection], last_resort: bool = False
) -> None:
    """As the last resort, chord serves any GPU that it can."""
    try:
        name, arch = _native.describe_device()
    except _native.UnsupportedDevice as error:
        raise Declined(str(error)) from error
    checkpoint = projections[0].checkpoint
    require(
        checkpoint.activations != "fp8" or arch == "sm90",
        f"chord has FP8 kernels for sm90, but not for {arch}",
    )
    verdict = losing_verdict(projections[0])
    if last_resort or switched_on(_ALLOW):
        return
    for layout in layouts:
        require(
            all(
                _native.is_proven(layout, (p.experts, p.n, p.k), checkpoint.packed_format)
                for p in projections
            ),
            f"its shapes were not measured on the {name}, in the {layout} layout, and chord comes with no "
            f"measurement of {arch}. Run `chord qualify` and export its CHORD_TABLES, or set {_ALLOW}=1",
        )
    if verdict and not verdict.wins_a_phase:
        raise Declined(f"`chord qualify` found: {verdict.text} {_ALLOW}=1 overrides that")


def losing_verdict(gate_up: Projection) -> Verdict | None:
    if not (folder := os.environ.get("CHORD_TABLES")):
        return None
    key = (
        _native.describe_device()[0],
        gate_up.checkpoint.packed_format,
        gate_up.experts,
        gate_up.n,
        gate_up.k,
    )
    return _losing_verdicts(folder).get(key)


@functools.cache
def _losing_verdicts(folder: str) -> dict[tuple[object, ...], Verdict]:
    verdicts = {}
    for path in sorted(Path(folder).glob("reports/[!.]*.json")):
        try:
            report = json.loads(path.read_bytes())
            if report["loses"]:
                verdicts[tuple(report[key] for key in _KEY)] = Verdict(
                    report["verdict"], bool(report["wins"])
                )
        except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
            raise Declined(f"{path} is no report of `chord qualify`: {error!r}") from error
    return verdicts
