# gpt-oss 120b on one H200.
card: h200
arch: sm90
model:
  experts: 128
  top_k: 4
  hidden_size: 2880
  expert_width: 2880
  weights: mxfp4
  activation: silu(limit=7, alpha=1.702, offset=1)
layouts: [indexed, layer]
tokens: [1, 4, 16, 64, 256, 512, 1024, 2048, 4096, 8192]
block: {router: false}
bench:
  - {layout: indexed, phase: decode, sizes: [20, 30, 40, 50]}
  - {layout: indexed, phase: prefill, sizes: [1024, 2048, 4096, 8192, 16384]}
  - {layout: indexed, phase: small, sizes: [1, 2, 4, 8]}
