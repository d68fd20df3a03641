# GLM-5 in W4AFP8 with expert parallelism over 8 H200s.
card: h200
arch: sm90
model:
  experts: 256
  top_k: 8
  hidden_size: 6144
  expert_width: 2048
  group_size: 128
  activations: fp8
ep: 8
layouts: [indexed, masked]
tokens: [16, 64, 256, 1024, 2048, 4096, 8192, 16384]
bench:
  - {layout: indexed, phase: decode, sizes: [20, 30, 40, 50]}
  - {layout: indexed, phase: prefill, sizes: [1024, 2048, 4096, 8192, 16384]}
  - {layout: masked, phase: decode, sizes: [8, 16, 32, 64]}
