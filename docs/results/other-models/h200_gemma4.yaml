# Gemma 4 26B in NVFP4.
card: h200
arch: sm90
model: {experts: 128, top_k: 8, hidden_size: 2816, expert_width: 704, weights: nvfp4, activation: gelu}
layouts: [indexed]
tokens: [1, 8, 32, 128, 512, 2048, 8192]
