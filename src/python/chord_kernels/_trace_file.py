"""A trace with the names of its axes, and the .npy file that holds both."""

import io
import re
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.integer[Any]]

TOKEN_IDS = "tokens,layers,top_k"
STEP_IDS = "steps,layers,routes"
COUNTS = "steps,layers,experts"


class Trace(NamedTuple):
    values: Array
    axes: str = ""  # unknown


def _with_width(values: Array, width: int, axes: str) -> Array:
    padding = [(0, 0), (0, 0), (0, width - values.shape[2])]
    return np.pad(values, padding, constant_values=-1 if axes == STEP_IDS else 0)


def joined(traces: list[Trace]) -> Trace:
    """One after the other. Only a token's ids have a fixed width."""
    named = {trace.axes for trace in traces} - {""}
    if len(named) > 1:
        raise ValueError(f"the inputs are of different kinds: {' and '.join(sorted(named))}")
    axes, arrays = "".join(named), [trace.values for trace in traces]
    if axes in (STEP_IDS, COUNTS) and all(trace.axes for trace in traces):
        width = max(array.shape[2] for array in arrays)
        arrays = [_with_width(array, width, axes) for array in arrays]
    for array in arrays:
        if array.shape[1:] != arrays[0].shape[1:]:
            shapes = f"{list(array.shape[1:])}, but those before have {list(arrays[0].shape[1:])}"
            raise ValueError(f"its steps have the shape {shapes}")
    return Trace(np.concatenate(arrays), axes)


def from_npy(data: bytes) -> Trace:
    named = re.match(rb"(?s).{10}[^\n]*# axes: ([\w,]+)", data)
    return Trace(np.load(io.BytesIO(data)), named[1].decode() if named else "")


def _to_npy(trace: Trace) -> bytes:
    """The header is Python, so a comment in it disturbs no reader."""
    values = np.ascontiguousarray(trace.values)
    comment = f"  # axes: {trace.axes}" if trace.axes and values.ndim == 3 else ""
    header = f"{np.lib.format.header_data_from_array_1_0(values)}{comment}"  # type: ignore[no-untyped-call, unused-ignore]
    header += " " * (-(len(header) + 11) % 64) + "\n"
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + values.tobytes()


def save(trace: Trace, path: Path) -> None:
    """An old file stays whole until the new one is. A pipe or a device is written to."""
    if path.exists() and not path.is_file():
        path.write_bytes(_to_npy(trace))
        return
    path = path.resolve()
    partial = path.with_name(f"{path.name}.partial")
    try:
        partial.write_bytes(_to_npy(trace))
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
