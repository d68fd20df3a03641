"""Formats that chord does not serve. Hosts name them in type tests, and making one says why it fails."""

from typing import Any

from humming._refusal import refuse


class _Foreign:
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        refuse(f"the format of {type(self).__name__}")


class AWQWeightSchema(_Foreign): ...


class BitnetWeightSchema(_Foreign): ...


class CompressedTensorsInputSchema(_Foreign): ...


class Fp8InputSchema(_Foreign): ...


class Fp8WeightSchema(_Foreign): ...


class GPTQWeightSchema(_Foreign): ...


class GptOssMxfp4WeightSchema(_Foreign): ...


class ModeloptMxfp8WeightSchema(_Foreign): ...


class ModeloptNvfp4InputSchema(_Foreign): ...


class ModeloptNvfp4WeightSchema(_Foreign): ...


class Mxfp4WeightSchema(_Foreign): ...
