from humming.schema.foreign import Fp8WeightSchema

__all__ = ["Fp8WeightSchema"]
