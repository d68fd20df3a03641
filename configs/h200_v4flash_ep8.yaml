# DeepSeek V4-Flash with expert parallelism over 8 H200s.
card: h200
arch: sm90
model:
  experts: 256
  top_k: 6
  hidden_size: 4096
  expert_width: 2048
  weights: mxfp4
  activation: silu(limit=10)
ep: 8
layouts: [indexed, contiguous, masked, layer]
tokens: [4, 16, 64, 256, 512, 1024, 2048, 4096, 8192, 16384]
bench:
  - {layout: indexed, phase: decode, sizes: [20, 30, 40, 50]}
  - {layout: indexed, phase: prefill, sizes: [1024, 2048, 4096, 8192, 16384]}
  - {layout: indexed, phase: small, sizes: [1, 2, 4, 8]}
  - {layout: masked, phase: decode, sizes: [8, 16, 32, 64]}
  - {layout: contiguous, phase: prefill, sizes: [128, 256, 512]}
