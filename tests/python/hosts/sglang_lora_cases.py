"""SGLang's own LoRA layer over chord, against PyTorch."""

import pytest
import torch

import reference
from chord_kernels import _launch
from hosts import families
from hosts.checkpoint import Checkpoint
from hosts.environment import DEVICE
from hosts.sglang_layers import create_layer, fill, forward, server

SLOTS, FACTOR = 3, 2.5  # the last slot is the base model's
GPT_OSS = {"with_bias": True, "gemm1_alpha": 1.702, "gemm1_clamp_limit": 7.0}
RELU2 = {"activation": "relu2", "is_gated": False}


def moe_lora_align_block_size(
    topk_ids, seg_indptr, req_to_lora, num_experts, block_size, max_loras, max_num_tokens_padded,
    max_num_m_blocks, sorted_token_ids, experts_ids, num_tokens_post_pad, adapter_enabled, lora_ids,
    cumsum_buffer=None, token_mask=None,
):  # fmt: skip
    slots = req_to_lora.repeat_interleave(seg_indptr.diff())
    reference.align_by_adapter(
        topk_ids,
        slots,
        num_experts,
        block_size,
        sorted_token_ids,
        experts_ids,
        num_tokens_post_pad,
        max_loras,
    )


def fused_moe_lora(
    output, qcurr_hidden_states, lora_a_stacked, lora_b_stacked, topk_weights, sorted_token_ids, expert_ids,
    num_tokens_post_padded, max_lora_rank, top_k_num, lora_ids, adapter_enabled, shrink_block_size_m,
    shrink_block_size_n, shrink_block_size_k, shrink_group_size_m, shrink_num_warps, shrink_num_stages,
    shrink_split_k, expand_block_size_m, expand_block_size_n, expand_block_size_k, expand_group_size_m,
    expand_num_warps, expand_num_stages, expand_split_k, mul_routed_weight=False,
):  # fmt: skip
    assert topk_weights.dim() == qcurr_hidden_states.dim() == 2
    routes = [
        (int(route), slot, expert_ids[slot, place // shrink_block_size_m])
        for slot, count in enumerate(num_tokens_post_padded)
        for place, route in enumerate(sorted_token_ids[slot, :count])
        if route < topk_weights.numel() and adapter_enabled[slot]
    ]
    factors = topk_weights if mul_routed_weight else None
    reference.add_lora_products(output, qcurr_hidden_states, lora_a_stacked, lora_b_stacked, routes, factors)


@pytest.fixture(autouse=True)
def lora_kernels(monkeypatch):
    """SGLang was imported as if there were no GPU, so its runner lacks the aligner on either device."""
    from sglang.kernels.ops.lora.moe import fused_moe_lora_kernel, moe_lora_align
    from sglang.srt.lora import lora_moe_runners

    aligner = moe_lora_align.moe_lora_align_block_size
    if DEVICE == "cpu":
        aligner = moe_lora_align_block_size
        monkeypatch.setattr(fused_moe_lora_kernel, "fused_moe_lora", fused_moe_lora)
    monkeypatch.setattr(lora_moe_runners, "moe_lora_align_block_size", aligner, raising=False)


class Adapted:
    """A layer with two adapters."""

    def __init__(self, model, rank, **settings):
        from sglang.srt.lora.backend.base_backend import BaseLoRABackend
        from sglang.srt.lora.layers import get_lora_layer

        torch.manual_seed(0)
        base = create_layer(model, routed_scaling_factor=FACTOR, **settings)
        is_gpt_oss = settings == GPT_OSS
        fill(
            base,
            [(name, None, None, t) for name, t in model.stacks("weight_bias")]
            if is_gpt_oss
            else model.tensors(),
        )
        base.quant_method.process_weights_after_loading(base)
        self.model, self.rank = model, rank
        self.backend = BaseLoRABackend(SLOTS, torch.device(DEVICE))
        self.backend.name = "triton"
        self.layer = get_lora_layer(base, self.backend)
        self.backend.init_cuda_graph_moe_buffers(8, SLOTS, model.dtype, self.layer)

        def random(n, k):
            return (torch.randn(SLOTS, model.local, n, k, device=DEVICE) / k**0.5).to(model.dtype)

        halves = 1 + settings.get("is_gated", True)
        a = (
            random(rank, model.hidden).repeat(1, 1, 2, 1)
            if is_gpt_oss
            else random(halves * rank, model.hidden)
        )
        b, down_a, down_b = (
            random(halves * model.width, rank),
            random(rank, model.width),
            random(model.hidden, rank),
        )
        sliced = [self.layer.slice_moe_lora_b_weights(slot, 0, "gate_up_proj_moe") for slot in b]
        self.layer.set_lora_info(a, torch.stack(sliced), down_a, down_b)
        pairs = zip(b.float().chunk(halves, 2), a.float().chunk(halves, 2), strict=True)
        self.changes = torch.cat([left @ right for left, right in pairs], 2), down_b.float() @ down_a.float()

    def check(self, slots):
        """Each token is a request."""
        from sglang.srt.lora.utils import LoRABatchInfo, MoELoRABatchInfo

        def integers(values):
            return torch.tensor(values, dtype=torch.int32, device=DEVICE)

        starts, uses, ranks = (
            integers(range(len(slots) + 1)),
            integers(slots),
            integers([self.rank] * 2 + [0]),
        )
        self.backend.batch_info = LoRABatchInfo(
            False, len(slots), len(slots), starts, uses, ranks, ranks.sign().float(), 1, starts.diff(),
            has_active_lora=min(slots) < 2,
            moe_lora_info=MoELoRABatchInfo(starts, uses, ranks.sign(), torch.where(uses < 2, uses, -1)),
        )  # fmt: skip

        def products(projection, rows):
            return sum(rows @ self.changes[projection][slot].mT * (uses[:, None] == slot) for slot in (0, 1))

        model = self.model
        x, weights, ids = model.batch(len(slots), 8)
        settings = getattr(model, "activation", ()), getattr(model, "biases", (None, None))
        want = reference.adapted_moe(
            x, model.w13, model.w2, model.local_ids(ids), FACTOR * weights, products, *settings
        )
        reference.assert_rows_close(forward(self.layer, x, weights, ids), want, 2**-5)


@pytest.mark.parametrize("rank", [8, 64])
@pytest.mark.parametrize(
    ("form", "activation", "settings"),
    [
        ("int4", (), {}),
        ("int4-zeros-fp16", (), {}),
        ("mxfp4", (), {}),
        ("modelopt nvfp4", (3,), RELU2),
        ("gpt-oss", (), GPT_OSS),
    ],
)
def test_two_adapters_and_none_in_a_batch_match_pytorch(form, activation, settings, rank, log):
    model = families.checkpoint_in(form, activation, 1)
    with server(model, enable_lora=True):
        layer = Adapted(model, rank, **settings)
        assert "is serving fused" in log()[-1]
        layer.check([1])
        layer.check([0, 1, 2] * 13)


def test_an_expert_parallel_rank_adapts_its_own_routes():
    model = Checkpoint(DEVICE, shape=(32, 256, 128), ranks=4)
    with server(model, enable_lora=True):
        layer = Adapted(model, 8)
        layer.check([0])
        layer.check([0, 1, 2] * 13)


def test_a_batch_with_no_adapter_runs_as_without_lora(monkeypatch):
    model = families.checkpoint_in("int4", (), 1)
    monkeypatch.delattr(_launch, "moe_with_adapter")
    with server(model, enable_lora=True):
        layer = Adapted(model, 8)
        layer.check([2] * 5)
        with pytest.raises(AttributeError, match="moe_with_adapter"):
            layer.check([0] * 5)


def test_a_layer_in_fp8_is_left_to_sglang(log, monkeypatch):
    monkeypatch.setenv("CHORD_FP8_ACTIVATIONS", "all")
    model = families.checkpoint_in("int4", (), 1)
    with server(model, enable_lora=True):
        assert create_layer(model).runner_backend.is_marlin()
    assert "LoRA adapters and FP8 activations" in log()[0]
