# DeepSeek V3 in AWQ.
card: h200
arch: sm90
model: {experts: 256, top_k: 8, hidden_size: 7168, expert_width: 2048, weights: int4-zeros, group_size: 128, activations: fp16}
tp: 4
layouts: [indexed]
tokens: [1, 8, 32, 128, 512, 2048, 8192]
