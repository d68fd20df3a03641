"""Converts the routing that vLLM and SGLang export into one .npy file for `chord tune --routing`.

An input is a saved response, a list or JSON Lines of them, or a .pt file of SGLang's expert distribution
recorder.
"""

import argparse
import base64
import io
import json
import pickle
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

Array = NDArray[np.integer[Any]]


def _documents(path: Path) -> Iterator[Any]:
    data = path.read_bytes()
    text, decoder = data.decode(json.detect_encoding(data)), json.JSONDecoder()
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


def _read(path: Path, layers: int | None, top_k: int | None) -> list[Array]:
    if path.suffix == ".pt":
        record = torch.load(path, map_location="cpu", weights_only=True)
        if not isinstance(record, dict) or "logical_count" not in record:
            raise ValueError("it has no logical_count: record with --expert-distribution-recorder-mode stat")
        return [record["logical_count"].numpy()]
    arrays = [_decode(encoded, layers, top_k) for encoded in _encoded_arrays(list(_documents(path)))]
    if not arrays:
        raise ValueError("it has no routed_experts: serve with --enable-return-routed-experts")
    return arrays


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", type=Path, nargs="+")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--layers", type=int, help="for SGLang's responses: the model's num_hidden_layers")
    parser.add_argument("--top-k", type=int, help="for SGLang's responses")
    options = parser.parse_args()
    arrays: list[Array] = []
    path = options.output
    try:
        for path in options.inputs:
            if path.resolve() == options.output.resolve():
                raise ValueError("it is the output too")
            arrays += _read(path, options.layers, options.top_k)
            if len(shapes := {array.shape[1:] for array in arrays}) > 1:
                raise ValueError(f"the inputs have steps of different shapes: {sorted(shapes)}")
        joined = np.concatenate(arrays)
        with (path := options.output).open("wb") as file:
            np.save(file, joined)
    except (OSError, EOFError, ValueError, RuntimeError, pickle.UnpicklingError) as error:
        parser.exit(2, f"{parser.prog}: {path}: {error}\n")
    print(f"Wrote {list(joined.shape)} to {options.output}.", file=sys.stderr)


if __name__ == "__main__":
    main()
