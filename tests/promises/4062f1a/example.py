import torch

from chord_kernels import contiguous, pack_w4a16

codes = torch.randint(16, (2, 4096, 7168), dtype=torch.uint8, device="cuda")  # experts, N, K
scale = torch.rand(2, 4096, 7168 // 32, device="cuda").bfloat16()
weight = pack_w4a16(codes, scale)

x = torch.randn(8, 7168, device="cuda").bfloat16()
out = contiguous(x, weight, offsets=torch.tensor([0, 3, 8], device="cuda"))  # 3 rows to expert 0, 5 to 1
