from chord_kernels.serving.loading import get_heuristics_config

__all__ = ["get_heuristics_config"]
