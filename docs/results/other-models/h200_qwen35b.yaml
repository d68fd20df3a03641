# Qwen3.5 35B in GPTQ.
card: h200
arch: sm90
model: {experts: 256, top_k: 8, hidden_size: 2048, expert_width: 512, group_size: 128}
layouts: [indexed]
tokens: [1, 8, 32, 128, 512, 2048, 8192]
