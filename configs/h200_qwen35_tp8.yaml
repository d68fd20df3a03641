# Qwen3.5 397B in GPTQ with tensor parallelism over 8 H200s.
card: h200
arch: sm90
model:
  experts: 512
  top_k: 10
  hidden_size: 4096
  expert_width: 1024
  group_size: 128
tp: 8
layouts: [indexed, layer]
tokens: [1, 4, 16, 64, 256, 512, 1024, 2048, 4096, 8192, 16384]
block: {shared_width: 128}
bench:
  - {layout: indexed, phase: small, sizes: [1, 2, 4, 8]}
  - {layout: indexed, phase: mix, sizes: [1024, 2048, 4096, 8192, 16384]}
