# MiniMax M3 in MXFP4.
card: h200
arch: sm90
model: {experts: 128, top_k: 4, hidden_size: 6144, expert_width: 3072, weights: mxfp4}
tp: 4
layouts: [indexed]
tokens: [1, 8, 32, 128, 512, 2048, 8192]
