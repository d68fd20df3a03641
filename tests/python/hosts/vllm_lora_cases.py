"""vLLM's own LoRA layer over chord, against PyTorch."""

import pytest
import torch

import reference
from hosts import families, vllm_ops
from hosts.environment import DEVICE
from hosts.families import EXPERTS, HIDDEN, TOP_K, Family
from hosts.vllm_family_cases import FAMILIES, in_a_step, loaded, one_stream  # noqa: F401
from hosts.vllm_layers import MOST_TOKENS, spy

KIMI = FAMILIES["Kimi K2"].block
BLOCKS = {name: FAMILIES[name] for name in ("Kimi K2", "Qwen3", "gpt-oss", "Nemotron 3", "MiniMax M3")}
BLOCKS["MXFP4"] = Family(KIMI, "compressed mxfp4")
BLOCKS |= {
    f"int4-{variant}": Family(KIMI, f"int4-{variant}")
    for variant in ("zeros", "zeros-g128", "fp16", "g128-fp16", "zeros-fp16", "zeros-g128-fp16")
}


class Adapted:
    """A family's block with two adapters."""

    def __init__(self, family, engine, rank, fused=False):
        from vllm.config.lora import LoRAConfig
        from vllm.lora.layers import FusedMoE3DWithLoRA, FusedMoEWithLoRA
        from vllm.lora.punica_wrapper.punica_gpu import PunicaWrapperGPU

        torch.manual_seed(0)
        engine.model_config.dtype = self.dtype = torch.float16 if "fp16" in family.form else torch.bfloat16
        engine.lora_config = config = LoRAConfig(max_loras=2, max_lora_rank=rank, lora_dtype=self.dtype)
        self.family, self.fused = family, fused
        self.model, block = loaded(family, engine)
        self.step = in_a_step(block, engine)
        block.experts = self.layer = (FusedMoE3DWithLoRA if fused else FusedMoEWithLoRA)(block.experts)
        self.layer.create_lora_weights(2, config, families.config_with(architectures=["GptOssForCausalLM"]))
        self.punica = PunicaWrapperGPU(MOST_TOKENS, MOST_TOKENS, DEVICE, lora_config=config)
        self.layer.set_mapping(self.punica)
        self.rank, self.changes = rank, [None, None]
        for slot in (0, 1):
            self.load(slot)

    def load(self, slot):
        def factors(n, k):
            shapes = (self.rank, k), (n, self.rank)
            return [
                (torch.randn(EXPERTS, *shape, device=DEVICE) / shape[1] ** 0.5).to(self.dtype)
                for shape in shapes
            ]

        width, is_gated = self.model.width, getattr(self.model, "gated", True)
        gate, down, up = (
            factors(width * (1 + self.fused), HIDDEN),
            factors(HIDDEN, width),
            factors(width, HIDDEN),
        )
        self.layer.set_lora(slot, *map(list, zip(gate, down, *([] if self.fused else [up]), strict=True)))
        gate, down, up = (b.float() @ a.float() for a, b in (gate, down, up))
        halves = [gate[:, ::2], gate[:, 1::2]] if self.fused else [gate, up][: 1 + is_gated]
        self.changes[slot] = torch.cat(halves, 1), down

    def check(self, slots):
        from vllm.lora.layers import LoRAMapping

        ids = [slot + 1 for slot in slots]
        self.punica.update_metadata(LoRAMapping(ids, ids), [1, 2], 2, 64)
        x, router = (
            families.rows_without_ties(len(slots)).to(self.dtype),
            {"scoring": "sigmoid", "factor": families.FACTOR} | self.family.router,
        )
        weights, experts = families.SCORES[router["scoring"]](x[:, :EXPERTS].float()).topk(TOP_K)
        weights *= router["factor"] / weights.sum(-1, keepdim=True)

        def products(projection, rows):
            uses = torch.tensor(slots, device=DEVICE)[:, None]
            return sum(rows @ self.changes[slot][projection].mT * (uses == slot) for slot in (0, 1))

        model = self.model
        settings = getattr(model, "activation", ()), getattr(model, "biases", (None, None))
        want = reference.adapted_moe(x, model.w13, model.w2, experts, weights, products, *settings)
        with torch.no_grad(), torch.compiler.set_stance("force_eager"):
            reference.assert_rows_close(self.step(x.clone()), want, 2**-5)


@pytest.fixture(autouse=True)
def lora_kernels(monkeypatch):
    if DEVICE == "cpu":
        vllm_ops.install_lora_kernels(monkeypatch)


@pytest.mark.parametrize("rank", [8, 64])
@pytest.mark.parametrize("name", BLOCKS)
def test_two_adapters_and_none_in_a_batch_match_pytorch(name, rank, engine, log):
    block = Adapted(BLOCKS[name], engine, rank)
    assert "is serving fused" in log()[-1]
    assert not name.startswith("int4") or f" {name.upper()} " in log()[-1]
    block.check([1])
    block.check([0, 1, -1] * 13)


def test_an_adapter_of_gpt_oss_may_have_its_gates_and_ups_in_one_tensor(engine):
    Adapted(BLOCKS["gpt-oss"], engine, 8, fused=True).check([0, 1, -1] * 3)


@pytest.mark.parametrize("tokens", [1, 30])
def test_a_batch_with_no_adapter_runs_as_without_lora(tokens, engine, monkeypatch):
    block, calls = Adapted(BLOCKS["Kimi K2"], engine, 8), spy(monkeypatch, "moe_with_adapter")
    block.check([-1] * tokens)
    assert not calls
    block.load(0)
    block.check([0] * tokens)
    assert len(calls) == 1
