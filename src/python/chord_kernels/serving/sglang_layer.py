"""What SGLang's layer and settings say, and its Humming runner does not pass on."""

import math
import sys
from typing import Any

from chord_kernels.serving import support

# The runner ignores these, and would give a wrong number.
_IGNORED_OPTIONS = ("gemm1_alpha", "gemm1_beta", "gemm1_clamp_limit", "apply_router_weight_on_input")


def require_sizes(layer: Any) -> None:
    if (runner := getattr(layer, "moe_runner_config", None)) is not None:
        support.require_served(
            experts=runner.num_local_experts,
            hidden=runner.hidden_size,
            width=runner.intermediate_size_per_partition,
            top_k=runner.top_k,
            max_tokens=1,
        )


def refuse_wrong_results(layer: Any) -> None:
    """Humming would be just as wrong under this runner, so these fail at load."""
    runner = getattr(layer, "moe_runner_config", None)
    for option in _IGNORED_OPTIONS:
        if getattr(runner, option, None):
            raise ValueError(
                f"this model sets {option}, which SGLang's Humming runner ignores. "
                "Leave out --quantization humming and --moe-runner-backend humming"
            )
    if getattr(layer, "num_fused_shared_experts", 0):
        config = layer.quant_config
        shared = layer.layer_name.removesuffix("experts") + "shared_experts"
        names = (f"{shared}.{projection}" for projection in ("gate_proj", "up_proj", "down_proj"))
        if any(config.is_layer_skipped(config.full_config, name) for name in names):
            raise ValueError(
                "SGLang has fused this model's unquantised shared expert with its INT4 experts, and would "
                "not load it. Pass --disable-shared-experts-fusion"
            )


def is_deterministic() -> bool:
    """Whether --enable-deterministic-inference has put SGLang's own operators in batch-invariant mode."""
    operators = sys.modules.get("sglang.srt.batch_invariant_ops")
    return operators is not None and bool(operators.is_batch_invariant_mode_enabled())


def local_share(layer: Any) -> float:
    """The part of the routes that the runner is given which goes to this GPU's experts."""
    ranks: int = getattr(layer, "moe_ep_size", 1)
    settings = sys.modules.get("sglang.srt.layers.moe.utils")
    if ranks == 1 or settings is None or settings.get_moe_a2a_backend().is_none():
        return 1 / ranks
    # An all-to-all delivers only the tokens that have a local route.
    runner = layer.moe_runner_config
    remote = runner.num_experts - runner.num_local_experts
    undelivered = math.comb(remote, runner.top_k) / math.comb(runner.num_experts, runner.top_k)
    return 1 / ranks / (1 - undelivered)
