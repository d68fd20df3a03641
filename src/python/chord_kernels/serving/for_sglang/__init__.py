"""The SGLang plugin, which adds `--moe-runner-backend chord`."""
