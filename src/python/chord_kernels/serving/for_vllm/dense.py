"""The weights of a runner's gate and shared expert, where those are plain GEMMs that nothing else watches."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from vllm.model_executor.layers import linear
from vllm.model_executor.layers.activation import ReLUSquaredActivation, SiluAndMul
from vllm.model_executor.layers.fused_moe.router.gate_linear import GateLinear

from chord_kernels.activations import Activation, relu2, silu
from chord_kernels.serving.support import require

_LINEARS = GateLinear, linear.ReplicatedLinear, linear.ColumnParallelLinear, linear.MergedColumnParallelLinear

# The classes whose `forward` is known, and the name of their first GEMM.
_SHARED_EXPERTS = {
    "DeepseekV2MLP.forward": "gate_up_proj",
    "Glm4MoeMLP.forward": "gate_up_proj",
    "Qwen3MoeMLP.forward": "gate_up_proj",
    "NemotronHMLP.forward": "up_proj",
}
_ACTIVATIONS = {SiluAndMul: silu(), ReLUSquaredActivation: relu2()}


class SharedExpert(NamedTuple):
    gate_up: Tensor | None = None
    down: Tensor | None = None
    gate: Tensor | None = None


def router_of(gate: Any, x: Tensor) -> tuple[Tensor, bool]:
    """Its weights, and whether it rounds the logits to the type of x."""
    weight = _weight_of(gate, x)
    dtype = getattr(gate, "out_dtype", None) or x.dtype
    require(dtype in (torch.float32, x.dtype), "its logits have a third type")
    return weight, dtype == x.dtype


def shared_expert_of(module: Any, activation: Activation, x: Tensor) -> SharedExpert:
    forward = type(module).forward
    first = _SHARED_EXPERTS.get(forward.__qualname__, "")
    require(first and forward.__module__.startswith("vllm."), "its shared expert is of another kind")
    require(_ACTIVATIONS.get(type(module.act_fn)) == activation, "its shared expert has another activation")
    require(not _is_watched(module), "something watches its shared expert")
    require(module._modules.keys() <= {first, "act_fn", "down_proj", "expert_gate"}, "it has other parts")
    down, gate = module.down_proj, getattr(module, "expert_gate", None)
    require(type(down) is linear.RowParallelLinear, "its shared expert is wrapped")
    require(down.tp_size == 1 or (down.input_is_parallel and not down.reduce_results), "it sums over ranks")
    require(down.input_size_per_partition % 8 == 0, "its shared expert has an odd width")
    return SharedExpert(
        _weight_of(getattr(module, first), x),
        _plain_weight(down, x),
        None if gate is None else _weight_of(gate, x),
    )


def _weight_of(module: Any, x: Tensor) -> Tensor:
    require(type(module) in _LINEARS and not getattr(module, "gather_output", False), "a GEMM is wrapped")
    weight = _plain_weight(module, x)
    require(weight.shape[1] == x.shape[1], "its experts take other rows")
    return weight


def _plain_weight(module: Any, x: Tensor) -> Tensor:
    is_plain = type(module.quant_method) is linear.UnquantizedLinearMethod and module.bias is None
    require(is_plain and not _is_watched(module), "a GEMM is not plain")
    weight: Tensor = module.weight.data
    is_dense = weight.is_contiguous() and weight.data_ptr() % 16 == 0
    require(is_dense and (weight.dtype, weight.device) == (x.dtype, x.device), "its weights differ from x")
    return weight


def _is_watched(module: Any) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module))
