"""The vLLM plugin. vLLM chooses a method for each MoE layer as usual, and chord then replaces it, or not."""
