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
from chord_kernels.serving.for_vllm.checkpoints import Checkpoint
from chord_kernels.serving.support import require
from chord_kernels.weights import CODES_PER_WORD, GROUP_SIZES, pack_w4a16

_OFFLOADED = "_vllm_is_uva_offloaded"


@dataclass(frozen=True)
class Projection:
    prefix: str
    checkpoint: Checkpoint
    experts: int
    n: int
    k: int
    gated: bool

    def weight(self, layer: Any) -> Any:
        """The parameter that holds the codes, and later the packed weight."""
        return getattr(layer, f"{self.prefix}_{self.checkpoint.codes}")

    def allocate(self, layer: Any) -> dict[str, Tensor]:
        """Zeroed memory for the two parameters, by name, which vLLM has only described so far."""
        codes, scales = self.weight(layer), self._scales(layer)
        words, scale = self._by_rows(codes), self._by_rows(scales)
        require(
            codes.nbytes == self.experts * self.n * self.k // 2
            and words.shape[:2] == (self.experts, self.n)
            and scale.dtype == torch.bfloat16
            and scale.shape in [(self.experts, self.n, self.k / group) for group in GROUP_SIZES],
            f"its codes of {list(codes.shape)} and scales of {list(scales.shape)} are not whole scale groups",
        )
        memory = torch.zeros(self._packed_bytes, dtype=torch.uint8)
        places = {self.checkpoint.codes: (codes, 0), self.checkpoint.scales: (scales, codes.nbytes)}
        return {
            f"{self.prefix}_{name}": memory[start : start + like.nbytes].view(like.dtype).view(like.shape)
            for name, (like, start) in places.items()
        }

    def copy_checkpoint(self, layer: Any) -> tuple[Tensor, Tensor]:
        """Words and scales in GPU memory, even where vLLM has offloaded them."""
        words, scale = (
            self._by_rows(parameter).clone(memory_format=torch.contiguous_format)
            for parameter in (self.weight(layer), self._scales(layer))
        )
        return words.view(torch.int32).view(self.experts, self.n, self.k // CODES_PER_WORD), scale

    def restore_checkpoint(self, layer: Any, words: Tensor, scale: Tensor) -> None:
        for parameter, copy in ((self.weight(layer), words), (self._scales(layer), scale)):
            self._by_rows(parameter).copy_(copy.view(parameter.dtype))

    def pack(self, layer: Any, words: Tensor, scale: Tensor) -> Tensor:
        """Overwrites the checkpoint, unless offloading or a reload has parted its two parameters."""
        place = None
        if self._is_whole(layer):
            place = words.new_empty(0, dtype=torch.uint8).set_(self.weight(layer).untyped_storage())
            place = place.view(self.experts, -1)
        return pack_w4a16(words, scale, packed=True, gated=self.gated, outputs=place).data

    def adopt(self, layer: Any, packed: Tensor) -> None:
        """The scales' parameter keeps an empty view, through which vLLM's direct reload finds its memory. An
        offloaded one gets a stub, since empty memory cannot be pinned."""
        codes, scales = self.weight(layer), self._scales(layer)
        scales.data = packed[:, :0] if self._is_whole(layer) else packed.new_zeros(self.experts, 1)
        codes.data = packed
        for parameter in (codes, scales):
            parameter.__dict__.pop(_OFFLOADED, None)  # vLLM then offloads it again

    def _is_whole(self, layer: Any) -> bool:
        codes, scales = (p.untyped_storage() for p in (self.weight(layer), self._scales(layer)))
        return bool(codes.data_ptr() == scales.data_ptr() and codes.nbytes() == self._packed_bytes)

    @property
    def _packed_bytes(self) -> int:
        return _native.packed_bytes(self.experts, self.n, self.k)

    def _scales(self, layer: Any) -> Any:
        return getattr(layer, f"{self.prefix}_{self.checkpoint.scales}")

    def _by_rows(self, parameter: Tensor) -> Tensor:
        return parameter.data.transpose(1, 2) if self.checkpoint.k_first else parameter.data
