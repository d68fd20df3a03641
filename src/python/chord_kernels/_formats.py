"""The library's facts of each format, in a form that torch.compile can trace."""

from dataclasses import dataclass

import torch

from chord_kernels import _native

DTYPES = {
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
    "fp8": torch.float8_e4m3fn,
    "e4m3": torch.float8_e4m3fn,
    "e8m0": torch.float8_e8m0fnu,
}


@dataclass(frozen=True)
class Format:
    """As the C API's `chord_format`."""

    name: str
    weights: str
    activations: str
    outputs: str
    scales: str
    group_sizes: list[int]
    reorders_rows: bool


FORMATS = {facts["name"]: Format(**facts) for facts in _native.formats()}
