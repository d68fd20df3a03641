from chord_kernels.serving.method import HummingMethod
from humming.schema import HummingInputSchema

__all__ = ["HummingInputSchema", "HummingMethod"]
