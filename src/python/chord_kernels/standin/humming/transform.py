from chord_kernels.serving.loading import (
    prepare_and_transform_humming_tensors,
    prepare_layer_config,
    transform_humming_tensors,
)

__all__ = ["prepare_and_transform_humming_tensors", "prepare_layer_config", "transform_humming_tensors"]
