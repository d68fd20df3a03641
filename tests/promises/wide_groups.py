"""Packs groups of 64 and of 128 as the first release did. CHORD_TABLES names that release's stored tables."""

import torch

from chord_kernels import _native, indexed, pack_w4a16

SHAPE = EXPERTS, N, K = 48, 4096, 7168
ROWS = 8

for group in (64, 128):
    words = torch.full((EXPERTS, N, K // 8), 0x1D1D1D1D, dtype=torch.int32, device="cuda")  # 5, -7, 5, ...
    scale = torch.rand(EXPERTS, N, K // group, device="cuda").bfloat16()
    weight = pack_w4a16(words, scale, packed=True)
    x = torch.randn(ROWS, K, device="cuda").bfloat16()
    routing = (torch.tensor(ids, dtype=torch.int32, device="cuda") for ids in (range(ROWS), [3], [ROWS]))
    out = indexed(x, weight, *routing, 1, block_m=ROWS)
    values = scale.new_tensor([5, -7]).repeat(K // 2) * scale[3].repeat_interleave(group, 1)
    torch.testing.assert_close(out.float(), x.float() @ values.float().T, rtol=2**-7, atol=0.1)

    # The stored entries are an H200's. Another card's own come first.
    card, from_environment = _native.entry_of("indexed", SHAPE, ROWS, weight.format)
    assert card
    assert from_environment or card != "h200"
