"""How an engine's MoE layer holds a checkpoint. vLLM and SGLang name most of the parameters alike."""

import contextlib
import functools
import os
from dataclasses import dataclass, replace
from typing import Any

from chord_kernels import _native, activations
from chord_kernels._formats import FORMATS
from chord_kernels.activations import Activation
from chord_kernels.serving.support import Declined, require, require_served, switched_on, type_name

_FP8 = "CHORD_FP8_ACTIVATIONS"


@dataclass(frozen=True)
class Checkpoint:
    """Names the parameters of a projection, after its prefix of `w13_` or `w2_`."""

    codes: str
    scales: str
    zeros: str | None = None  # shaped as the scales, but packed along N
    k_first: bool = False  # the shape is [E, K, N]
    awq: bool = False  # the codes are packed along N too, and both are in AWQ's order
    gptq_offset: int | None = None  # GPTQ's file has each zero point less this, and its loader has added 1
    signed: bool = False  # the codes are in two's complement
    format: str = "int4"
    group: int = 0  # of integers; -1 for a whole channel
    activations: str = "bf16"
    global_scale: str | None = None  # [E], or [E, 2] for the gate and the up
    divides: bool = False  # by the global scale
    bias: str | None = None
    interleaved: bool = False  # the gate and up rows alternate

    @property
    def model(self) -> dict[str, Any]:
        """As `_native.check_model` takes it."""
        group = {"group_size": self.group} if self.group else {}
        return dict(weights=self.format, activations=self.activations, zero_points=bool(self.zeros), **group)

    @functools.cached_property
    def packed_format(self) -> str:
        return _native.check_model(**self.model)

    def of_integers(
        self,
        dtype: object,
        bits: int,
        symmetric: bool,
        group: int | None,
        act_order: object = False,
        kind: str = "int",
    ) -> "Checkpoint":
        """With the settings of a quantiser and the model's type. Raises Declined unless chord serves them."""
        checkpoint = replace(
            self,
            format=f"{'fp' if kind == 'float' else kind}{bits}",
            zeros=None if symmetric else self.zeros,
            group=group or -1,
            activations=type_name(dtype),
        )
        require_served(**checkpoint.model, act_order=bool(act_order))
        return checkpoint

    def in_fp8(self, **sizes: int) -> "Checkpoint":
        """For a checkpoint that asks for it. Raises Declined unless chord serves that."""
        require(self.activations == "bf16", f"FP8 rows need a BF16 model, not {self.activations.upper()}")
        checkpoint = replace(self, activations="fp8")
        require_served(**checkpoint.model, **sizes)
        return checkpoint

    def in_fp8_if_asked(self, hidden: int, width: int, by_engine: bool = False) -> "Checkpoint":
        """FP8 rounds INT4's weights too, so that takes a word of its own. A layer that cannot stays exact."""
        if self.format == "mxfp4":
            return replace(self, activations="fp8") if by_engine or switched_on(_FP8) else self
        if os.environ.get(_FP8) == "all":
            with contextlib.suppress(Declined):
                return self.in_fp8(hidden=hidden, width=width)
        return self

    def require_served_in(self, dtype: object, has_bias: bool, activation: Activation) -> None:
        """In a model of this type. FP8 rows are made from BF16 ones."""
        require(self.bias or not has_bias, "it has a bias")
        rows = self.activations if type_name(dtype) == "bf16" else type_name(dtype)
        require_served(**self.model | {"activations": rows})
        try:
            _native.check_model(**self.model, bias=activation != activations.silu())  # the same kernels
        except ValueError as error:
            raise Declined(
                f"its activation needs general kernels: add {self.packed_format} to CHORD_GENERAL_KERNELS"
            ) from error


COMPRESSED_INT4 = Checkpoint("weight_packed", "weight_scale", "weight_zero_point")
GPTQ = Checkpoint("qweight", "scales", "qzeros", k_first=True)
AWQ = replace(GPTQ, awq=True)
COMPRESSED_MXFP4 = Checkpoint("weight_packed", "weight_scale", format="mxfp4")
COMPRESSED_NVFP4 = replace(COMPRESSED_MXFP4, format="nvfp4", global_scale="weight_global_scale", divides=True)
MXFP4 = Checkpoint("weight", "weight_scale", format="mxfp4")
MODELOPT_NVFP4 = Checkpoint("weight", "weight_scale", format="nvfp4", global_scale="weight_scale_2")


def of_wna16_config(config: Any, dtype: object, hidden: int, width: int) -> Checkpoint:
    """Both engines' last resort for AWQ and GPTQ. It halves the group until that divides the shard, and
    repeats the scales. Its loader has undone AWQ's order."""
    group, settings, offset = config.group_size, config.full_config, None
    while group > min(FORMATS["int4"].group_sizes) and (width % group or hidden % group):
        group //= 2
    if config.linear_quant_method == "gptq":
        offset = int("gptq_v2" not in (settings.get("checkpoint_format"), settings.get("format")))
    return replace(GPTQ, k_first=False, gptq_offset=offset).of_integers(
        dtype, config.weight_bits, not config.has_zp, group, settings.get("desc_act")
    )


def of_gptq_settings(dtype: object, bits: int, symmetric: bool, group: int, act_order: object) -> Checkpoint:
    """These settings do not say whether a zero point is stored as it is, or less one."""
    require(symmetric, "it has zero points, and this method does not say how GPTQ stored them")
    return GPTQ.of_integers(dtype, bits, symmetric, group, act_order)
