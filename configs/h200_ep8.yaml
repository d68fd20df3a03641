# Kimi K2.x with expert parallelism over 8 H200s.
card: h200
arch: sm90
model:  # Kimi K2.x
  experts: 384
  top_k: 8
  hidden_size: 7168
  expert_width: 2048
ep: 8
layouts: [indexed, contiguous, masked, layer]
block: {shared_width: 256}
bench:
  - {layout: indexed, phase: decode, sizes: [20, 30, 40, 50]}
  - {layout: indexed, phase: prefill, sizes: [1024, 2048, 4096, 8192, 16384]}
  - {layout: indexed, phase: small, sizes: [1, 2, 4, 8]}
  - {layout: indexed, phase: remote, sizes: [8, 256, 4096]}
  - {layout: masked, phase: decode, sizes: [8, 16, 32, 64]}
  - {layout: contiguous, phase: prefill, sizes: [128, 256, 512]}
