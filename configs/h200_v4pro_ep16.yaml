# DeepSeek V4-Pro with expert parallelism over 16 H200s.
card: h200
arch: sm90
model:
  experts: 384
  top_k: 6
  hidden_size: 7168
  expert_width: 3072
  weights: mxfp4
  activation: silu(limit=10)
ep: 16
layouts: [indexed, contiguous, masked, layer]
tokens: [4, 16, 64, 256, 512, 1024, 2048, 4096, 8192, 16384]
bench:
  - {layout: indexed, phase: decode, sizes: [20, 30, 40, 50]}
  - {layout: indexed, phase: prefill, sizes: [1024, 2048, 4096, 8192, 16384]}
  - {layout: indexed, phase: small, sizes: [1, 2, 4, 8]}
  - {layout: masked, phase: decode, sizes: [8, 16, 32, 64]}
  - {layout: contiguous, phase: prefill, sizes: [128, 256, 512]}
