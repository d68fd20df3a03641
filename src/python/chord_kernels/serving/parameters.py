"""Making a layer's parameters in its projections' memory, and packing them there."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from chord_kernels.serving.projection import Projection
from chord_kernels.serving.support import Declined


def describe(layer: Any, create_weights: Callable[[], None]) -> list[str]:
    """Lets the engine's own method add its parameters with no memory, and gives their names.

    Its allocations would be freed at once, and leave holes between the dense weights.
    """
    earlier = set(layer._parameters)
    with torch.device("meta"):
        create_weights()
    return [name for name in layer._parameters if name not in earlier]


def allocate(layer: Any, described: list[str], projections: Sequence[Projection]) -> None:
    """Gives each parameter zeroed memory. It keeps its class and attributes, which guide the loader."""
    places = {name: place for p in projections for name, place in p.allocate(layer).items()}
    for name in described:
        meta = getattr(layer, name)
        memory = places[name] if name in places else torch.zeros(meta.shape, dtype=meta.dtype)
        parameter = torch.nn.Parameter(memory, requires_grad=False)
        parameter.__class__, parameter.__dict__ = type(meta), meta.__dict__
        setattr(layer, name, parameter)


def remove(layer: Any, names: list[str]) -> None:
    for name in names:
        delattr(layer, name)


def pack(layer: Any, projections: Sequence[Projection]) -> None:
    """Packs every projection, or leaves the checkpoint as it was."""
    copies = {p: p.copy_checkpoint(layer) for p in projections}
    try:
        packed = {p: p.pack(layer, *copy) for p, copy in copies.items()}
    except ValueError as error:
        for projection, copy in copies.items():
            projection.restore_checkpoint(layer, *copy)
        raise Declined(f"in {layer.layer_name}, {error}") from error
    for projection, weight in packed.items():
        projection.adopt(layer, weight)


def refusing_packed(save: Callable[..., None]) -> Callable[..., None]:
    """Guards a function that saves a model's parameters as they are, which no loader could read."""

    @functools.wraps(save)
    def guarded(model: Any, *arguments: Any, **keywords: Any) -> None:
        if any(hasattr(getattr(module, "quant_method", None), "projections") for module in model.modules()):
            raise ValueError("chord's packed weights cannot be saved: start the engine with CHORD_DISABLE=1")
        save(model, *arguments, **keywords)

    return guarded
