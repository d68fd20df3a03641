"""Converts the routing that vLLM and SGLang export into one .npy file for `chord tune --routing`.

An input is a saved response, a list or JSON Lines of them, or a .pt file of SGLang's expert distribution
recorder, a .npy or .npz file, JSON records of each token's topk_ids, or a CSV file with a header such as
step,layer,slot,expert or step,layer,expert,count.
"""

import argparse
import base64
import csv
import io
import json
import sys
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from chord_kernels._route_table import read_routes
from chord_kernels._trace_file import COUNTS, TOKEN_IDS, Array, Trace, from_npy, joined, save


def _documents(text: str) -> Iterator[Any]:
    decoder = json.JSONDecoder()
    end = 0
    while (start := json.decoder.WHITESPACE.match(text, end).end()) < len(text):  # type: ignore[attr-defined]
        document, end = decoder.raw_decode(text, start)
        yield document


def _encoded_arrays(value: Any) -> Iterator[str]:
    """vLLM has them in each choice, and SGLang in meta_info or sglext."""
    if isinstance(value, dict):
        if isinstance(encoded := value.get("routed_experts"), str) and encoded:
            yield encoded
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _encoded_arrays(item)


def _decode(encoded: str, layers: int | None, top_k: int | None) -> Array:
    data = base64.b64decode(encoded, validate=True)
    if data.startswith(np.lib.format.MAGIC_PREFIX):
        return np.asarray(np.load(io.BytesIO(data)))
    if not layers or not top_k:
        raise ValueError("SGLang's ids carry no shape: give --layers, with the dense ones, and --top-k")
    return np.frombuffer(data, "<i4").reshape(-1, layers, top_k)


def _token_records(documents: list[Any]) -> Trace:
    """Objects that hold a token's ids in one layer."""
    layers: dict[str, list[Any]] = {}
    for record in (item for part in documents for item in (part if isinstance(part, list) else [part])):
        ids = _first_of(record, "topk_ids", "expert_ids", "selected_experts", "experts")
        if isinstance(ids, list) and ids:
            layer = str(_first_of(record, "layer", "layer_id", "layer_idx"))
            layers.setdefault(layer, []).extend(ids if isinstance(ids[0], list) else [ids])
    if not layers:
        raise ValueError("it has no routed_experts or topk_ids: serve with --enable-return-routed-experts")
    arrays = [np.array(rows) for rows in layers.values()]
    if any(array.dtype.kind not in "if" or array.shape[1:] != arrays[0].shape[1:2] for array in arrays):
        raise ValueError("its ids must be lists of numbers, all of one length")
    tokens = max(map(len, arrays))
    padded = [np.pad(array, [(0, tokens - len(array)), (0, 0)], constant_values=-1) for array in arrays]
    return Trace(np.stack(padded, 1), TOKEN_IDS)


def _first_of(record: Any, *keys: str) -> Any:
    return next((record[key] for key in keys if key in record), None) if isinstance(record, dict) else None


def _read_torch(path: Path) -> Array:
    try:
        record = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle may raise anything
        raise ValueError(f"it is damaged, or is not a torch file ({type(error).__name__})") from error
    counts = record.get("logical_count") if isinstance(record, dict) else None
    if not isinstance(counts, torch.Tensor):
        raise ValueError("it has no logical_count: record with --expert-distribution-recorder-mode stat")
    return counts.numpy()


def _read_archive(path: Path, key: str | None) -> Array:
    with np.load(path) as archive:
        if key is None and len(archive.files) == 1:
            (key,) = archive.files
        if key not in archive.files:
            raise ValueError(f"it holds the arrays {archive.files}: choose one with --key")
        return np.asarray(archive[key])


def _read(path: Path, options: argparse.Namespace) -> list[Trace]:
    if path.suffix == ".npz":
        return [Trace(_read_archive(path, options.key))]
    data = path.read_bytes()
    if path.suffix == ".pt" or data.startswith(b"PK"):
        counts = _read_torch(path)
        return [Trace(counts, COUNTS if counts.ndim == 3 else "")]
    if data.startswith(np.lib.format.MAGIC_PREFIX):
        return [from_npy(data)]
    text = data.decode(json.detect_encoding(data))
    if not text.lstrip().startswith(("{", "[")):
        return [read_routes(text)]
    documents = list(_documents(text))
    arrays = [_decode(array, options.layers, options.top_k) for array in _encoded_arrays(documents)]
    return [Trace(array, TOKEN_IDS) for array in arrays] or [_token_records(documents)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", type=Path, nargs="+")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--layers", type=int, help="for SGLang's responses: the model's num_hidden_layers")
    parser.add_argument("--top-k", type=int, help="for SGLang's responses")
    parser.add_argument("--key", help="for a .npz file of several arrays: the one to take")
    options = parser.parse_args()
    traces: list[Trace] = []
    path = options.output
    try:
        for path in options.inputs:
            if path.resolve() == options.output.resolve():
                raise ValueError("it is the output too")
            traces.append(joined(_read(path, options)))
            joined([Trace(values[:0], axes) for values, axes in traces])  # names the input that differs
        trace, path = joined(traces), options.output
        save(trace, path)
    except (OSError, EOFError, IndexError, ValueError, csv.Error, zipfile.BadZipFile, zlib.error) as error:
        parser.exit(2, f"{parser.prog}: {path}: {error}\n")
    print(
        f"Wrote {list(trace.values.shape)} to {options.output}{trace.axes and ', as '}{trace.axes}.",
        file=sys.stderr,
    )


if __name__ == "__main__":
    main()
