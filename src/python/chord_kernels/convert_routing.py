"""Converts the routing that vLLM and SGLang export into one .npy file for `chord tune --routing`.

An input is a saved response, a list or JSON Lines of them, or a .pt file of SGLang's expert distribution
recorder, a .npy or .npz file, or a CSV file with a header such as step,layer,slot,expert.
"""

import argparse
import base64
import csv
import io
import json
import shutil
import sys
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from chord_kernels._route_table import read_routes

Array = NDArray[np.integer[Any]]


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


def _read(path: Path, options: argparse.Namespace) -> list[Array]:
    if path.suffix == ".npz":
        return [_read_archive(path, options.key)]
    data = path.read_bytes()
    if path.suffix == ".pt" or data.startswith(b"PK"):
        return [_read_torch(path)]
    if data.startswith(np.lib.format.MAGIC_PREFIX):
        return [np.load(io.BytesIO(data))]
    text = data.decode(json.detect_encoding(data))
    if not text.lstrip().startswith(("{", "[")):
        return [read_routes(text)]
    encoded = _encoded_arrays(list(_documents(text)))
    arrays = [_decode(array, options.layers, options.top_k) for array in encoded]
    if not arrays:
        raise ValueError("it has no routed_experts: serve with --enable-return-routed-experts")
    return arrays


def _save(array: Array, path: Path) -> None:
    """An old file stays whole until the new one is."""
    partial = path.with_name(f"{path.name}.partial")
    np.save(content := io.BytesIO(), array)  # given a file, NumPy can miss a failed write
    try:
        partial.write_bytes(content.getbuffer())
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", type=Path, nargs="+")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--layers", type=int, help="for SGLang's responses: the model's num_hidden_layers")
    parser.add_argument("--top-k", type=int, help="for SGLang's responses")
    parser.add_argument("--key", help="for a .npz file of several arrays: the one to take")
    options = parser.parse_args()
    arrays: list[Array] = []
    path, output = options.output, options.output.resolve()
    try:
        for path in options.inputs:
            if path.resolve() == output:
                raise ValueError("it is the output too")
            for array in _read(path, options):
                arrays.append(array)
                if array.shape[1:] != arrays[0].shape[1:]:
                    shapes = f"{list(array.shape[1:])}, but those before have {list(arrays[0].shape[1:])}"
                    raise ValueError(f"its steps have the shape {shapes}")
        joined = np.concatenate(arrays)
        path = options.output
        _save(joined, output)
    except (OSError, EOFError, ValueError, csv.Error, zipfile.BadZipFile, zlib.error) as error:
        parser.exit(2, f"{parser.prog}: {path}: {error}\n")
    print(f"Wrote {list(joined.shape)} to {options.output}.", file=sys.stderr)


if __name__ == "__main__":
    main()
