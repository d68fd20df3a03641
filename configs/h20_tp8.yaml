# Kimi K2.x with tensor parallelism over 8 H20s.
card: h20
arch: sm90
model:  # Kimi K2.x
  experts: 384
  top_k: 8
  hidden_size: 7168
  expert_width: 2048
tp: 8
layouts: [indexed, layer]
block: {shared_width: 256}
bench:
  - {layout: indexed, phase: small, sizes: [1, 2, 4, 8]}
  - {layout: indexed, phase: mix, sizes: [1024, 2048, 4096, 8192, 16384]}
