# GLM-5 in NVFP4.
card: h200
arch: sm90
model: {experts: 256, top_k: 8, hidden_size: 6144, expert_width: 2048, weights: nvfp4}
tp: 8
layouts: [indexed]
tokens: [1, 8, 32, 128, 512, 2048, 8192]
