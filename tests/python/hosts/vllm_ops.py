"""vLLM without its compiled library: a CUDA platform, and PyTorch in place of these helper ops.

    _moe_C: moe_align_block_size, moe_prepare_scatter, moe_permute_with_scratch, moe_unpermute, and the
            queries moe_permute_sort_workspace_size and moe_permute_unpermute_supported
    _C:     silu_and_mul, and the queries cutlass_scaled_mm_supports_fp8 and _block_fp8

On a CPU, the Triton kernel moe_fused_mul_sum is replaced too.
"""

import sys
from types import ModuleType

import torch

import reference


def _local(ids, expert_map):
    return ids if expert_map is None else expert_map[ids]


def moe_align_block_size(
    topk_ids, experts, block, sorted_ids, expert_ids, used, expert_map, scatter_idx=None
):
    local = _local(topk_ids, expert_map).flatten()
    for out, values in zip(
        (sorted_ids, expert_ids, used), reference.align(local, experts, block), strict=True
    ):
        out.copy_(values[: len(out)])
    if scatter_idx is not None:
        scatter_idx.copy_(torch.where(local < 0, -1, torch.arange(len(local), device=local.device))[:, None])


def moe_prepare_scatter(topk_ids, indices, expert_map, experts, local_experts, offsets, inverse, *scratch):
    _, order, starts = reference.sort_routes(_local(topk_ids, expert_map), local_experts)
    offsets.copy_(starts)
    inverse.copy_(order.argsort().view_as(inverse))
    return order


def moe_permute_with_scratch(
    x, topk_ids, indices, expert_map, experts, local_experts, top_k, out, offsets, inverse, *scratch
):
    order = moe_prepare_scatter(topk_ids, indices, expert_map, experts, local_experts, offsets, inverse)
    out.copy_(x[order // top_k])


def _weighted_sum(rows, weights, valid, out):
    out.copy_(torch.where(valid[..., None], rows.float() * weights[..., None], 0).sum(1))


def moe_unpermute(rows, weights, inverse, offsets, top_k, out):
    inverse = inverse.view_as(weights)
    _weighted_sum(rows.view(-1, rows.shape[-1])[inverse], weights, inverse < offsets[-1], out)


def moe_fused_mul_sum(inputs, topk_weights, topk_ids, expert_map, outputs, **_):
    _weighted_sum(inputs, topk_weights, _local(topk_ids, expert_map) >= 0, outputs)


def install(device):
    """Must come before vLLM's layers are imported."""
    for name in (
        "_C",
        "_C_stable_libtorch",
        "_moe_C",
        "_moe_C_stable_libtorch",
        "vllm_flash_attn._vllm_fa2_C",
    ):
        sys.modules[f"vllm.{name}"] = ModuleType(name)
    import vllm.platforms
    from vllm.platforms.cuda import NonNvmlCudaPlatform
    from vllm.platforms.interface import DeviceCapability

    class Hopper(NonNvmlCudaPlatform):
        get_device_capability = classmethod(lambda cls, device_id=0: DeviceCapability(9, 0))

    vllm.platforms.current_platform = Hopper()
    for op in (moe_align_block_size, moe_prepare_scatter, moe_permute_with_scratch, moe_unpermute):
        setattr(torch.ops._moe_C, op.__name__, op)
    torch.ops._moe_C.moe_permute_sort_workspace_size = lambda *sizes: 1
    torch.ops._moe_C.moe_permute_unpermute_supported = lambda: True
    for query in ("cutlass_scaled_mm_supports_fp8", "cutlass_scaled_mm_supports_block_fp8"):
        setattr(torch.ops._C, query, lambda capability: False)
    torch.ops._C.silu_and_mul = lambda out, x: out.copy_(reference.silu_mul(x))
    if device == "cpu":
        Hopper.num_compute_units = classmethod(lambda cls, device_id=0: 132)
        Hopper.get_device_name = classmethod(lambda cls, device_id=0: "NVIDIA H200")
        torch.accelerator.current_device_index = lambda: 0
        from vllm.model_executor.layers.fused_moe.experts import fused_humming_moe

        fused_humming_moe.moe_fused_mul_sum = moe_fused_mul_sum
