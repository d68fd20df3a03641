"""chord-check-vllm: the installed vLLM on a small random model, with each MoE backend in turn."""
