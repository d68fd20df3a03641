"""4-bit numbers that a checkpoint packs in another way than chord takes them, such as along N."""

import torch
from torch import Tensor

_AWQ_NIBBLES = (0, 4, 1, 5, 2, 6, 3, 7)  # where each of a word's eight rows lies


def unpacked_rows(packed: Tensor, awq: bool) -> Tensor:
    """int32 [..., N / 8, X], or uint8 [..., N / 2, X], to uint8 [..., N, X]."""
    nibbles = _AWQ_NIBBLES if awq else range(2 * packed.element_size())
    return torch.stack([(packed >> 4 * nibble & 15).byte() for nibble in nibbles], -2).flatten(-3, -2)


def with_offset(words: Tensor) -> Tensor:
    """From two's complement, to each number plus 8."""
    return (words.view(torch.uint8) ^ 0x88).view(torch.int32)


def zeros_of_gptq(loaded: Tensor, offset: int) -> Tensor:
    """For uint8 [E, N / 2, X]. The engines' loaders add 1 to each nibble of a byte. A quantiser that takes
    an offset off does so a word at a time, so a zero point of 0 borrows from the next."""
    stored = (loaded - 0x11).mT.contiguous().view(torch.int32)
    return (stored + offset * 0x11111111).view(torch.uint8).mT


def words_of_awq(packed: Tensor) -> Tensor:
    """int32 [E, N / 8, K] to int32 [E, N, K / 8]. It takes one expert at a time, to need little memory."""
    experts, words, k = packed.shape
    pairs = packed.new_empty(experts, 8 * words, k // 2, dtype=torch.uint8)
    for source, place in zip(packed, pairs, strict=True):
        codes = unpacked_rows(source, awq=True)
        place.copy_(codes[:, ::2] | codes[:, 1::2] << 4)
    return pairs.view(torch.int32)
