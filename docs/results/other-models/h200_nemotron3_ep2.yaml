# Nemotron 3 Super in NVFP4. The experts work on the latent size, and have no gate.
card: h200
arch: sm90
model: {experts: 512, top_k: 22, hidden_size: 1024, expert_width: 2688, weights: nvfp4, activation: relu2}
ep: 2
layouts: [indexed]
tokens: [1, 8, 32, 128, 512, 2048, 8192]
