"""chord-check-vllm: the installed vLLM on one model, with each MoE backend in turn."""
