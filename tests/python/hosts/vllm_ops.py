"""vLLM on a CPU. Its compiled libraries load against the CUDA Toolkit's stub of the driver, so their
operators have their real schemas. PyTorch does the work of those around the experts."""

import ctypes
import os

import torch

import reference
from hosts import network


def per_token_group_fp8_quant(x, out, scales, group_size, eps, least, most, ue8m0, is_transposed, is_aligned):
    assert group_size == 128
    for place, values in zip((out, scales), network.in_groups(x, ue8m0), strict=True):
        place.copy_(values)


def _choose(weights, ids, scores, bias, renormalize, factor):
    chosen = (scores if bias is None else scores + bias).topk(ids.shape[1]).indices
    picked = scores.gather(1, chosen)
    weights.copy_(factor * picked / (picked.sum(1, keepdim=True) if renormalize else 1))
    ids.copy_(chosen)


def topk_softmax(weights, ids, token_expert_indices, logits, renormalize, bias, is_padding):
    _choose(weights, ids, logits.float().softmax(-1), bias, renormalize, 1)


def topk_sigmoid(weights, ids, token_expert_indices, logits, renormalize, bias, factor, is_padding):
    _choose(weights, ids, logits.float().sigmoid(), bias, renormalize, factor)


def topk_softplus_sqrt(weights, ids, token_expert_indices, logits, renormalize, factor, bias, input_ids,
                       tid2eid, is_padding, bias_vl=None, image_sentinel_lo=0):  # fmt: skip
    _choose(weights, ids, torch.nn.functional.softplus(logits.float()).sqrt(), bias, renormalize, factor)


def grouped_topk(scores, n_group, topk_group, topk, renormalize, factor, bias, scoring_func, is_padding=None):
    assert n_group == topk_group == 1
    weights, ids = torch.empty(len(scores), topk), torch.empty(len(scores), topk, dtype=torch.int32)
    _choose(weights, ids, scores.float().sigmoid() if scoring_func else scores, bias, renormalize, factor)
    return weights, ids


def silu_and_mul(result, input):
    result.copy_(reference.silu_mul(input))


def _globalize_recv_topk_idx(recv_topk_idx, psum_recv_per_rank, rank_expert_offset, num_experts):
    rows = torch.arange(len(recv_topk_idx))[:, None]
    is_valid = (recv_topk_idx >= 0) & (rows < psum_recv_per_rank[-1])
    return torch.where(is_valid, recv_topk_idx + rank_expert_offset, -1)


def install_platform():
    """Must come before vLLM is imported."""
    from torch.utils.cpp_extension import CUDA_HOME

    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # vLLM then keeps Triton's decorators, which its models need
    ctypes.CDLL(f"{CUDA_HOME}/lib64/stubs/libcuda.so")
    import vllm.platforms
    from vllm.platforms.cuda import NonNvmlCudaPlatform
    from vllm.platforms.interface import DeviceCapability

    class Hopper(NonNvmlCudaPlatform):
        dispatch_key = "CPU"
        get_device_capability = classmethod(lambda cls, device_id=0: DeviceCapability(9, 0))
        num_compute_units = classmethod(lambda cls, device_id=0: 132)
        get_device_name = classmethod(lambda cls, device_id=0: "NVIDIA H200")

    vllm.platforms.current_platform = Hopper()
    torch.accelerator.current_device_index = lambda: 0


def install_kernels():
    from vllm.model_executor.layers.fused_moe import modular_kernel
    from vllm.model_executor.layers.fused_moe.prepare_finalize import deepep_v2

    for kernel in (topk_softmax, topk_sigmoid, topk_softplus_sqrt, grouped_topk):
        torch.library.impl(f"_moe_C::{kernel.__name__}", "CPU", kernel)
    for kernel in (per_token_group_fp8_quant, silu_and_mul):
        torch.library.impl(f"_C::{kernel.__name__}", "CPU", kernel)
    modular_kernel.PIN_MEMORY = False
    deepep_v2._globalize_recv_topk_idx = _globalize_recv_topk_idx


def moe_lora_align_block_size(
    topk_ids, token_lora_mapping, num_experts, block_size, max_loras, max_num_tokens_padded,
    max_num_m_blocks, sorted_token_ids, experts_ids, num_tokens_post_pad, adapter_enabled, lora_ids,
    expert_map=None,
):  # fmt: skip
    ids = topk_ids if expert_map is None else expert_map[topk_ids]
    reference.align_by_adapter(
        ids,
        token_lora_mapping[: len(ids)],
        num_experts,
        block_size,
        sorted_token_ids,
        experts_ids,
        num_tokens_post_pad,
        max_loras,
    )


def fused_moe_lora(
    output, qcurr_hidden_states, lora_a_stacked, lora_b_stacked, topk_weights, sorted_token_ids, expert_ids,
    num_tokens_post_padded, token_lora_mapping, max_lora_rank, top_k_num, lora_ids, num_active_loras,
    adapter_enabled, shrink_block_size_m, shrink_block_size_n, shrink_block_size_k, shrink_group_size_m,
    shrink_num_warps, shrink_num_stages, shrink_split_k, expand_block_size_m, expand_block_size_n,
    expand_block_size_k, expand_group_size_m, expand_num_warps, expand_num_stages, expand_split_k,
    mul_routed_weight=False, fully_sharded=False, offset=0, add_inputs=True,
):  # fmt: skip
    assert (fully_sharded, offset, add_inputs) == (False, 0, True)
    assert topk_weights.dim() == qcurr_hidden_states.dim() == 2
    if sorted_token_ids is None:
        work = [
            (route, token_lora_mapping[route // top_k_num], expert) for route, expert in enumerate(expert_ids)
        ]
    else:
        work = [
            (int(route), slot, expert_ids[slot, place // shrink_block_size_m])
            for slot, count in enumerate(num_tokens_post_padded)
            for place, route in enumerate(sorted_token_ids[slot, :count])
            if route < topk_weights.numel()
        ]
    routes = [route for route in work if adapter_enabled[route[1]]]
    factors = topk_weights if mul_routed_weight else None
    reference.add_lora_products(output, qcurr_hidden_states, lora_a_stacked, lora_b_stacked, routes, factors)


def install_lora_kernels(monkeypatch):
    from vllm.lora.ops.triton_ops import utils
    from vllm.lora.punica_wrapper import punica_gpu

    monkeypatch.setattr(punica_gpu.ops, "moe_lora_align_block_size", moe_lora_align_block_size)
    monkeypatch.setattr(punica_gpu, "fused_moe_lora", fused_moe_lora)
    monkeypatch.setattr("vllm.utils.torch_utils.PIN_MEMORY", False)
    monkeypatch.setattr(utils, "get_max_shared_memory_bytes", lambda gpu: 232448, raising=False)
