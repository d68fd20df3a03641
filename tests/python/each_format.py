"""The formats of weights, as the GPU tests use them. The `format` fixture gives each that the build has."""

import functools
from dataclasses import dataclass

import torch

import chord_kernels as chord
import reference


@dataclass(frozen=True)
class Format:
    weights: str = "int4"
    activations: str = "bf16"
    zero_points: bool = False
    group_size: int = 32

    @property
    def name(self):
        parts = {"zeros": self.zero_points, "g128": self.group_size == 128}
        parts[self.activations] = self.activations != "bf16"
        return "-".join([self.weights, *filter(parts.get, parts)])

    @property
    def fp8(self):
        return self.activations == "fp8"

    @property
    def reorders(self):
        return self.fp8 and self.weights == "int4" and self.group_size < 128

    @property
    def dtype(self):
        """Of the outputs, and of a layer's rows."""
        return torch.float16 if self.activations == "fp16" else torch.bfloat16

    @property
    def row_type(self):
        """Of a GEMM's rows."""
        return torch.uint8 if self.reorders else torch.float8_e4m3fn if self.fp8 else self.dtype

    def k_from(self, k):
        """The least K from this one on that the format takes."""
        return k + -k % (128 if self.reorders else self.group_size)

    def source(self, experts, n, k, seed=0, device="cuda"):
        """The arguments of `reference.dequantised`."""
        if self.weights != "int4":
            return reference.random_fp4_weights(self.weights, experts, n, k, device, seed)
        words, scale, *zeros = reference.random_weights(
            experts, n, k, device, seed, self.group_size, dtype=self.dtype, zeros=self.zero_points
        )
        if self.fp8:  # every other expert gets the table without -8
            words[1::2] = reference.random_weights(experts // 2, n, k, device, seed, least_code=1)[0]
        return words, scale.float() if self.fp8 else scale, *zeros

    def pack(self, source, **keywords):
        words, scale, *third = source
        if self.weights == "int4":
            scale, zeros = scale.bfloat16() if self.fp8 else scale, next(iter(third), None)
            return chord.pack_w4a16(words, scale, packed=True, zeros=zeros, fp8=self.fp8, **keywords)
        pack = {"mxfp4": functools.partial(chord.pack_mxfp4, fp8=self.fp8), "nvfp4": chord.pack_nvfp4}
        return pack[self.weights](words.view(torch.uint8), scale, *third, **keywords)

    def rows(self, count, k):
        """For a GEMM, with `row_scales`."""
        values = torch.randn(count, k, device="cuda")
        return values.to(torch.float8_e4m3fn).view(self.row_type) if self.fp8 else values.to(self.dtype)

    def quantised(self, x):
        """A GEMM's rows and their scales."""
        if not self.fp8:
            return x, None
        rows, scale = reference.quantised(x)
        return reference.reordered(rows) if self.reorders else rows, scale

    def row_scales(self, count):
        return 0.5 + torch.arange(count, device="cuda") % 3 / 2 if self.fp8 else None

    def gemm(self, x, source, experts):
        """The reference, in which each row of x serves as many outputs."""
        values = reference.values_of(x, self.row_scales(len(x)))
        return reference.gemm(values.repeat_interleave(len(experts) // len(x), 0), *source, experts)

    def check_gemm(self, got, want):
        reference.assert_close(got, want, 2**-6 if self.fp8 else 2**-7)

    def check_layer(self, got, want, tolerance=2**-5):
        """PyTorch rounds the gates and the ups, which `moe` keeps in FP32."""
        if self.fp8:
            reference.assert_rows_close(got, want, 2**-3)
        else:
            reference.assert_close(got, want, tolerance)


FORMATS = [
    *(
        Format("int4", rows, zeros, group)
        for rows in ("bf16", "fp16")
        for zeros in (False, True)
        for group in (32, 128)
    ),
    *(Format("int4", "fp8", group_size=group) for group in (32, 128)),
    Format("mxfp4"),
    Format("mxfp4", "fp8"),
    Format("nvfp4", group_size=16),
]
