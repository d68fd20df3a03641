"""What the plugins for vLLM and SGLang share. See docs/serving.md."""
