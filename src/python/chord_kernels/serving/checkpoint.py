"""How an engine's MoE layer holds a checkpoint. vLLM and SGLang name most of the parameters alike."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Checkpoint:
    """Names the parameters of a projection, after its prefix of `w13_` or `w2_`."""

    codes: str
    scales: str
    k_first: bool = False  # the shape is [E, K, N]
    format: str = "int4"
    global_scale: str | None = None  # [E], or [E, 2] for the gate and the up
    divides: bool = False  # by the global scale
    bias: str | None = None
    interleaved: bool = False  # the gate and up rows alternate


COMPRESSED_INT4 = Checkpoint("weight_packed", "weight_scale")
COMPRESSED_MXFP4 = replace(COMPRESSED_INT4, format="mxfp4")
COMPRESSED_NVFP4 = replace(COMPRESSED_INT4, format="nvfp4", global_scale="weight_global_scale", divides=True)
MXFP4 = Checkpoint("weight", "weight_scale", format="mxfp4")
MODELOPT_NVFP4 = Checkpoint("weight", "weight_scale", format="nvfp4", global_scale="weight_scale_2")
