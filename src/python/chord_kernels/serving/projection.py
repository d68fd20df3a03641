"""The memory of gate_up or down, from the checkpoint's tensors to the packed weight.

Both forms lie in one allocation, made when the layer is. Were the packed weight allocated later, it would fit
none of the blocks that the checkpoint frees, and loading would reserve the model's size twice. The parameters
stay the same objects at the same address, so that reloads reach the graphs that were captured before.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from chord_kernels import _native
from chord_kernels._formats import DTYPES, FORMATS
from chord_kernels.activations import Activation
from chord_kernels.serving import nibbles
from chord_kernels.serving.checkpoint import Checkpoint
from chord_kernels.serving.support import require
from chord_kernels.weights import (
    CODES_PER_WORD,
    PackedWeight,
    pack_mxfp4,
    pack_nvfp4,
    pack_w4a16,
    weight_over,
)


@dataclass(frozen=True)
class Projection:
    prefix: str
    checkpoint: Checkpoint
    experts: int
    n: int
    k: int
    activation: Activation | None

    def packed_weight(self, data: Tensor) -> PackedWeight:
        has_bias = self.checkpoint.bias is not None
        return weight_over(data, self.n, self.k, self.checkpoint.packed_format, self.activation, has_bias)

    def weight(self, layer: Any) -> Any:
        """The parameter that holds the codes, and later the packed weight."""
        return self._parameter(layer, self.checkpoint.codes)

    def parts(self, layer: Any) -> dict[str, Any]:
        """What the packed weight replaces, by name: the codes, the scales and any zero points."""
        names = filter(None, (self.checkpoint.codes, self.checkpoint.scales, self.checkpoint.zeros))
        return {f"{self.prefix}_{name}": self._parameter(layer, name) for name in names}

    def allocate(self, layer: Any) -> dict[str, Tensor]:
        """Zeroed memory for the parts, which the engine has only described so far."""
        parts = self.parts(layer)
        codes, scales, *zeros = parts.values()
        words, scale = self._by_rows(codes), self._by_rows(scales)
        format = FORMATS[self.checkpoint.packed_format]
        scale_types = [DTYPES[format.scales]] + [torch.uint8] * (format.scales == "e8m0")
        require(
            codes.nbytes == self.experts * self.n * self.k // 2
            and words.shape[:2] == (self.experts, self.n // CODES_PER_WORD if self.checkpoint.awq else self.n)
            and scale.dtype in scale_types
            and scale.shape in [(self.experts, self.n, self.k / group) for group in format.group_sizes],
            f"its codes of {list(codes.shape)} and scales of {list(scales.shape)} are not whole scale groups",
        )
        for packed in map(self._by_rows, zeros):
            require(
                not packed.is_floating_point()
                and 2 * packed.nbytes == scale.numel()
                and packed.shape[2] == scale.shape[2],
                f"its zero points of {list(packed.shape)} are not one for each scale",
            )
        sizes = [like.nbytes for like in parts.values()]
        places = torch.zeros(self._packed_bytes, dtype=torch.uint8)[: sum(sizes)].split_with_sizes(sizes)
        return {
            name: place.view(like.dtype).view(like.shape)
            for (name, like), place in zip(parts.items(), places, strict=True)
        }

    def copy_checkpoint(self, layer: Any) -> list[Tensor]:
        """The parts in GPU memory, even where the engine has offloaded them."""
        return [
            self._by_rows(part).clone(memory_format=torch.contiguous_format)
            for part in self.parts(layer).values()
        ]

    def restore_checkpoint(self, layer: Any, *copies: Tensor) -> None:
        for part, copy in zip(self.parts(layer).values(), copies, strict=True):
            self._by_rows(part).copy_(copy)

    def pack(self, layer: Any, codes: Tensor, scale: Tensor, zeros: Tensor | None = None) -> Tensor:
        """Overwrites the checkpoint, unless offloading or a reload has moved its parts."""
        words = nibbles.words_of_awq(codes) if self.checkpoint.awq else codes.view(torch.int32)
        if self.checkpoint.signed:
            words = nibbles.with_offset(words)
        place = None
        if self._is_whole(layer):
            place = words.new_empty(0, dtype=torch.uint8).set_(self.weight(layer).untyped_storage())
            place = place.view(self.experts, -1)
        options: dict[str, Any] = {
            "activation": self.activation,
            "bias": self.checkpoint.bias and self._parameter(layer, self.checkpoint.bias).data,
            "interleaved": self.checkpoint.interleaved and self.activation is not None,
            "outputs": place,
        }
        fp8 = self.checkpoint.activations == "fp8"
        if self.checkpoint.format == "mxfp4":
            return pack_mxfp4(words.view(torch.uint8), scale, fp8=fp8, **options).data
        if self.checkpoint.format == "nvfp4":
            return pack_nvfp4(words.view(torch.uint8), scale, self._global_scale(layer), **options).data
        if zeros is not None:
            if self.checkpoint.gptq_offset is not None:
                zeros = nibbles.zeros_of_gptq(zeros, self.checkpoint.gptq_offset)
            zeros = nibbles.unpacked_rows(zeros, self.checkpoint.awq)
        return pack_w4a16(words, scale, packed=True, zeros=zeros, fp8=fp8, **options).data

    def adopt(self, layer: Any, packed: Tensor) -> None:
        """Each other part keeps an empty view, through which vLLM's direct reload finds its memory. An
        offloaded one gets a stub, since empty memory cannot be pinned."""
        codes, *others = self.parts(layer).values()
        is_whole = self._is_whole(layer)
        for part in others:
            part.data = packed[:, :0] if is_whole else packed.new_zeros(self.experts, 1)
        codes.data = packed

    def _is_whole(self, layer: Any) -> bool:
        storages = [part.untyped_storage() for part in self.parts(layer).values()]
        return len({each.data_ptr() for each in storages}) == 1 and bool(
            storages[0].nbytes() == self._packed_bytes
        )

    @property
    def _packed_bytes(self) -> int:
        format, has_bias = self.checkpoint.packed_format, self.checkpoint.bias is not None
        return _native.packed_bytes(self.experts, self.n, self.k, format, has_bias)

    def _global_scale(self, layer: Any) -> Tensor:
        """For each channel, since the gate's may differ from the up's."""
        scale: Tensor = self._parameter(layer, self.checkpoint.global_scale).data.view(self.experts, -1)
        factor = scale.reciprocal() if self.checkpoint.divides else scale
        return factor.repeat_interleave(self.n // scale.shape[1], 1)

    def _parameter(self, layer: Any, name: str | None) -> Any:
        return getattr(layer, f"{self.prefix}_{name}")

    def _by_rows(self, parameter: Tensor) -> Tensor:
        return parameter.data.transpose(1, 2) if self.checkpoint.k_first else parameter.data


def projections_of(
    checkpoint: Checkpoint, experts: int, hidden: int, width: int, activation: Activation
) -> list[Projection]:
    return [
        Projection("w13", checkpoint, experts, (1 + activation.has_gate) * width, hidden, activation),
        Projection("w2", checkpoint, experts, hidden, width, activation=None),
    ]
