"""The check that comes before a look at an argument's shape. The launches do the others."""

from torch import Tensor


def require_tensor(name: str, tensor: object) -> Tensor:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(tensor).__name__}")
    return tensor
