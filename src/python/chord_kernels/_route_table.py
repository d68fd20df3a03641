"""Reads a CSV file that has one row for each route."""

import collections
import csv
import io

import numpy as np
from numpy.typing import NDArray

_NAMES = {
    "request": ("request", "request_id", "sequence"),
    "step": ("step", "step_id", "batch"),
    "token": ("token", "token_index", "token_idx", "position"),
    "layer": ("layer", "layer_id", "layer_idx"),
    "slot": ("slot", "rank", "k"),
    "expert": ("expert", "expert_id", "expert_idx"),
}


def _columns(header: list[str]) -> dict[str, int]:
    names = [name.strip().lower().replace(" ", "_") for name in header]
    return {role: names.index(name) for role, known in _NAMES.items() for name in known if name in names}


def _whole(text: str, bits: int = 31) -> int:
    if not (value := float(text)).is_integer() or abs(value) >= 2**bits:
        raise ValueError(text)
    return int(value)


def read_routes(text: str) -> NDArray[np.int32]:
    """Ids as [tokens, layers, top_k], with -1 where a token has fewer routes."""
    lines = text.splitlines()
    headers = ((line, mark) for line in lines for mark in ",;\t")
    found = next(
        (h for h in headers if "expert" in _columns(next(csv.reader([h[0]], delimiter=h[1]), []))), None
    )
    if found is None:
        raise ValueError("it is not JSON, nor CSV with a header such as step,layer,slot,expert")
    rows = csv.reader(io.StringIO(text, newline=None), delimiter=found[1])
    header = next(row for row in rows if "expert" in _columns(row))
    columns = _columns(header)
    if not columns.keys() & {"step", "token"}:
        raise ValueError(
            "its header has no step or token column, which tells one token's routes from the next's"
        )

    tokens: dict[tuple[object, ...], dict[int, dict[int, int]]] = {}
    for row in rows:
        if not "".join(row).strip() or row == header:
            continue
        try:
            request = row[columns["request"]].strip() if "request" in columns else ""
            key = (
                request,
                *(_whole(row[columns[role]], 53) for role in ("step", "token") if role in columns),
            )
            layer = _whole(row[columns["layer"]]) if "layer" in columns else 0
            routes = tokens.setdefault(key, collections.defaultdict(dict))[layer]
            slot = _whole(row[columns["slot"]]) if "slot" in columns else len(routes)
            expert = _whole(row[columns["expert"]])
        except (IndexError, ValueError) as error:
            raise ValueError(f"line {rows.line_num} lacks a whole number: {row}") from error
        if slot in routes:
            raise ValueError(f"line {rows.line_num} repeats slot {slot} of a token: add a token column")
        routes[slot] = expert
    if not tokens:
        raise ValueError("it has a header, but no routes")

    layers = {
        layer: index for index, layer in enumerate(sorted({n for token in tokens.values() for n in token}))
    }
    top_k = max(len(routes) for token in tokens.values() for routes in token.values())
    ids = np.full((len(tokens), len(layers), top_k), -1, np.int32)
    for index, token in enumerate(tokens.values()):
        for layer, routes in token.items():
            ids[index, layers[layer], : len(routes)] = [routes[slot] for slot in sorted(routes)]
    return ids
