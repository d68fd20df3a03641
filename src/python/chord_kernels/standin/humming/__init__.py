"""chord's stand-in for the `humming` package: what vLLM needs of it to load INT4 MoE layers."""

from humming import dtypes

__all__ = ["dtypes"]
