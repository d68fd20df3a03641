# Every key that a profile of this release could have.
name: released
card: h200
arch: sm90
model:
  experts: 32
  top_k: 4
  hidden_size: 512
  expert_width: 512
  weights: int4-zeros
  activations: fp16
  group_size: 128
  activation: silu(limit=7, offset=1)
ep: 2
tp: 2
layouts: [indexed, contiguous, masked, layer]
tokens: [4, 64]
capture_sizes: [8]
bench:
  - {layout: indexed, phase: decode, sizes: [20, 50]}
