# Kimi K3 with expert parallelism over 32 H200s. The experts work on the latent size.
card: h200
arch: sm90
model:
  experts: 896
  top_k: 16
  hidden_size: 3584
  expert_width: 3072
  weights: mxfp4
  activation: situ
ep: 32
layouts: [indexed, contiguous, masked, layer]
tokens: [4, 16, 64, 256, 512, 1024, 2048, 4096, 8192, 16384]
bench:
  - {layout: indexed, phase: decode, sizes: [20, 30, 40, 50]}
  - {layout: indexed, phase: prefill, sizes: [1024, 2048, 4096, 8192, 16384]}
  - {layout: indexed, phase: small, sizes: [1, 2, 4, 8]}
  - {layout: masked, phase: decode, sizes: [8, 16, 32, 64]}
  - {layout: contiguous, phase: prefill, sizes: [128, 256, 512]}
