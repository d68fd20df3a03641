"""The plugins for vLLM and SGLang, and the interface that both ask of Humming. See docs/serving.md."""
