"""chord's stand-in for the `humming` package: the names that vLLM and SGLang use, for INT4 MoE layers."""

from humming import dtypes

__all__ = ["dtypes"]
