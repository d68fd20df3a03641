# Qwen3.5 397B in GPTQ with expert parallelism over 8 H200s.
card: h200
arch: sm90
model:
  experts: 512
  top_k: 10
  hidden_size: 4096
  expert_width: 1024
  group_size: 128
ep: 8
layouts: [indexed, contiguous, masked, layer]
tokens: [4, 16, 64, 256, 512, 1024, 2048, 4096, 8192, 16384]
bench:
  - {layout: indexed, phase: decode, sizes: [20, 30, 40, 50]}
  - {layout: indexed, phase: prefill, sizes: [1024, 2048, 4096, 8192, 16384]}
  - {layout: indexed, phase: small, sizes: [1, 2, 4, 8]}
  - {layout: masked, phase: decode, sizes: [8, 16, 32, 64]}
  - {layout: contiguous, phase: prefill, sizes: [128, 256, 512]}
