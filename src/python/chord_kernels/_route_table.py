"""Reads a CSV file that has one row for each route, or for each expert's count of them."""

import collections
import csv
import io
import re
from collections.abc import Iterator

import numpy as np

from chord_kernels._trace_file import COUNTS, STEP_IDS, TOKEN_IDS, Trace

_NAMES = {
    "request": "request request_id req_id sequence",
    "step": "step step_id batch",
    "token": "token token_index token_idx position",
    "layer": "layer layer_id layer_idx",
    "slot": "slot rank k",
    "expert": "expert expert_id expert_idx",
    "count": "count counts token_count tokens num_tokens n_tokens routes hits load frequency",
}
_NO_COUNT = re.compile(r"weight|score|prob|logit|gate|time|_id$|^(id|index|unnamed.*|)$")
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum|all", re.IGNORECASE)
_GROUPED = re.compile(r"[1-9]\d{0,2}(\D\d{3})+")
_MOST_EXPERTS = 65536

# The routes of each step or token, and layer: an expert in each slot, or a count for each expert.
Steps = dict[tuple[object, ...], dict[int, dict[int, int]]]


def _plain(name: str) -> str:
    return name.strip().lower().replace(" ", "_")


def _columns(header: list[str]) -> dict[str, int]:
    names = [_plain(name) for name in header]
    columns = {
        role: names.index(name) for role, known in _NAMES.items() for name in known.split() if name in names
    }
    if "token" in columns:  # a token goes to an expert once, so this counts something else
        columns.pop("count", None)
    return columns


def _whole(text: str, bits: int = 31) -> int:
    if not (value := float(text)).is_integer() or abs(value) >= 2**bits:
        raise ValueError(text)
    return int(value)


def _table(text: str) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The header, and the numbered rows under it."""
    headers = ((line, mark) for line in text.splitlines() for mark in ",;\t")
    found = next(
        (h for h in headers if "expert" in _columns(next(csv.reader([h[0]], delimiter=h[1]), []))), None
    )
    if found is None:
        raise ValueError("it is not JSON, nor CSV with a header such as step,layer,slot,expert")
    rows = csv.reader(io.StringIO(text, newline=None), delimiter=found[1])
    header = next(row for row in rows if "expert" in _columns(row))
    return header, ((rows.line_num, row) for row in rows if "".join(row).strip() and row != header)


def _is_total(cells: dict[str, str]) -> bool:
    keys = [text for role, text in cells.items() if role != "count"]
    return any(map(_TOTAL.fullmatch, keys)) or not any(keys)


def _check_for_counts(header: list[str], row: list[str], columns: dict[str, int]) -> None:
    """With neither tokens nor counts, each row is taken for one route."""
    for index, (name, text) in enumerate(zip(header, row, strict=False)):
        is_number = re.fullmatch(r"\d+(\.0*)?", text.strip())
        if is_number and index not in columns.values() and not _NO_COUNT.search(_plain(name)):
            raise ValueError(f"its column {name!r} may count routes: name it count, or delete it")


def _read_steps(text: str) -> tuple[Steps, str]:
    header, rows = _table(text)
    columns = _columns(header)
    if not columns.keys() & {"step", "token", "count"}:
        raise ValueError(
            "its header has no step or token column, which tells one token's routes from the next's"
        )
    axes = COUNTS if "count" in columns else TOKEN_IDS if columns.keys() & {"token", "slot"} else STEP_IDS
    steps: Steps = {}
    for line, row in rows:
        cells = {role: "".join(row[index : index + 1]).strip() for role, index in columns.items()}
        if _is_total(cells):
            continue
        if _GROUPED.fullmatch(cells.get("count", "")):
            raise ValueError(f"line {line}'s count may have a thousands separator: save plain digits: {row}")
        try:
            key = cells.get("request"), *(_whole(cells.get(role, "0"), 53) for role in ("step", "token"))
            routes = steps.setdefault(key, collections.defaultdict(dict))[_whole(cells.get("layer", "0"))]
            expert, count = _whole(cells["expert"]), _whole(cells.get("count", "1"))
            slot = _whole(cells["slot"]) if "slot" in cells else len(routes)
        except ValueError as error:
            raise ValueError(f"line {line} lacks a whole number: {row}") from error
        if axes == COUNTS:
            if not 0 <= expert < _MOST_EXPERTS or not 0 <= count < 2**31 - routes.get(expert, 0):
                raise ValueError(f"line {line} has an expert or a count that is out of range: {row}")
            routes[expert] = routes.get(expert, 0) + count
            continue
        if axes == STEP_IDS:
            _check_for_counts(header, row, columns)
        if slot in routes:
            raise ValueError(f"line {line} repeats slot {slot} of a token: add a token column")
        routes[slot] = expert
    if not steps:
        raise ValueError("it has a header, but no routes")
    return steps, axes


def read_routes(text: str) -> Trace:
    """Ids, with -1 where a step has fewer routes; or counts, up to the last expert that the file names."""
    steps, axes = _read_steps(text)
    layers = {layer: i for i, layer in enumerate(sorted({n for step in steps.values() for n in step}))}
    lists = [routes for step in steps.values() for routes in step.values()]
    width = max(max(routes) + 1 if axes == COUNTS else len(routes) for routes in lists)
    values = np.full((len(steps), len(layers), width), 0 if axes == COUNTS else -1, np.int32)
    for index, step in enumerate(steps.values()):
        for layer, routes in step.items():
            places = sorted(routes) if axes == COUNTS else range(len(routes))
            values[index, layers[layer], list(places)] = [routes[key] for key in sorted(routes)]
    return Trace(values, axes)
