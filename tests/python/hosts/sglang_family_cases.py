"""Each model family's own MoE block, with and without DeepEP: it matches PyTorch, or the load stops."""

import ast
import importlib
import inspect
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from hosts import families
from hosts.environment import DEVICE
from hosts.families import UNSCALED, Family
from hosts.sglang_layers import config_of, fill, server
from hosts.sglang_runner_cases import V4_CONFIG, as_v4_stores

K3 = {
    "hidden_act": "situ", "activation_situ_beta": 0.5, "activation_situ_linear_beta": 2.0,
    "routed_expert_hidden_size": families.HIDDEN,
}  # fmt: skip
V4 = {"scoring_func": "sqrtsoftplus", "swiglu_limit": 0.5}
LATENT = {"routed_expert_hidden_size": families.HIDDEN}
FAMILIES = {
    "Kimi K2": Family("deepseek_v2.DeepseekV2MoE"),
    "Kimi K3": Family("kimi_k3.KimiK3MoE", "compressed mxfp4", (1, 0.5, 2), K3),
    "Kimi Linear": Family("kimi_linear.KimiMoE"),
    "gpt-oss": Family("gpt_oss.GptOssSparseMoeBlock", "gpt-oss", (), {"swiglu_limit": 7.0}, UNSCALED),
    "DeepSeek V4": Family("deepseek_v2.DeepseekV2MoE", "mxfp4", (0, 0.5), V4, {"scoring": "sqrtsoftplus"}),
    "Qwen3": Family("qwen3_moe.Qwen3MoeSparseMoeBlock", "gptq", router=UNSCALED),
    "GLM": Family("glm4_moe.Glm4MoeSparseMoeBlock"),
    "GLM Lite": Family("glm4_moe_lite.Glm4MoeLiteSparseMoeBlock"),
    "Nemotron 3": Family("nemotron_h.NemotronHMoE", "modelopt nvfp4", (3,), {"mlp_hidden_act": "relu2"}),
    "Ling": Family("bailing_moe.BailingMoESparseMoeBlock"),
    "Ling Linear": Family("bailing_moe_linear.BailingMoE"),
    "Ling 3": Family("bailing_moe_v3.BailingMoE"),
    "LLaDA2": Family("llada2.LLaDA2MoeSparseMoeBlock"),
    "Hunyuan 4": Family("hunyuan_v4_flash.HYV4FlashMoE", settings=LATENT),
    "Dots 3": Family("dots3_common.modeling.Dots3MoE"),
    "MiniCPM 5": Family("minicpm5.MiniCPM5Moe"),
}


def build(path, config, quant_config, monkeypatch):
    from sglang.srt.layers.moe import topk

    name, kind = path.rsplit(".", 1)
    with mock.patch("torch.cuda.is_available", return_value=False):  # or it imports its compiled libraries
        module = importlib.import_module(f"sglang.srt.models.{name}")
    kind = getattr(module, kind)
    offered = {"config": config, "quant_config": quant_config, "prefix": families.PREFIX}
    offered |= {"layer_id": 1, "layer_idx": 1, "is_deepseek_v4": config.scoring_func == "sqrtsoftplus"}
    torch.set_default_dtype(torch.bfloat16)
    try:
        with torch.device(DEVICE):
            block = kind(
                **{key: offered[key] for key in inspect.signature(kind).parameters if key in offered}
            )
    finally:
        torch.set_default_dtype(torch.float32)
    if name != "nemotron_h":  # where it only adds a stream. Elsewhere it decides who applies the factor
        monkeypatch.setattr(module, "_is_cuda", True, raising=False)
    if shared := getattr(block, "shared_experts", None):
        shared.swiglu_limit = None  # whose kernel SGLang would compile
    monkeypatch.setattr(topk.TopK, "forward", topk.TopK.forward_native)  # SGLang's own, in PyTorch
    return block


def in_a_step(block):
    from sglang.srt.model_executor.forward_batch_info import ForwardMode

    takes_batch = "forward_batch" in inspect.signature(block.forward).parameters
    batch = SimpleNamespace(forward_mode=ForwardMode.DECODE, num_token_non_padded=None)
    batch.moe_num_token_non_padded = lambda: None
    return lambda x: block(x, forward_batch=batch) if takes_batch else block(x)


@pytest.mark.parametrize("mode", [None, "normal", "low_latency"])
@pytest.mark.parametrize("name", FAMILIES)
def test_each_familys_block_matches_pytorch(name, mode, log, monkeypatch):
    family = FAMILIES[name]
    if name == "gpt-oss" and mode:
        pytest.skip("SGLang's gpt-oss has no all-to-all")
    if name == "Dots 3" and not mode:
        pytest.skip("SGLang's Dots 3 then needs NCCL's symmetric memory")
    model = families.checkpoint_in(family.form, family.activation, 2 if mode else 1)
    config, tensors = model.config, model.tensors()
    if name == "DeepSeek V4":
        config = V4_CONFIG | {"ignored_layers": [f"{families.PREFIX}.shared_experts"]}
        tensors = as_v4_stores(tensors)
    elif name == "Kimi K3":  # its loader renames them
        tensors = ((parameter.removesuffix("_packed"), *others) for parameter, *others in tensors)
    elif name == "gpt-oss":
        tensors = [(parameter, None, None, stack) for parameter, stack in model.stacks("weight_bias")]
    quant_config = config_of(config, "gptq_marlin" if family.form == "gptq" else None)
    with server(model, **({"moe_a2a_backend": "deepep", "deepep_mode": mode} if mode else {})):
        block = build(family.block, families.config_with(**family.settings), quant_config, monkeypatch)
        families.make_transparent(block, block.experts)
        fill(block.experts, tensors)
        block.experts.quant_method.process_weights_after_loading(block.experts)
        assert "is serving" in log()[-1]
        families.check(in_a_step(block), model, **family.router)


@pytest.mark.parametrize(
    ("path", "refusal"),
    [
        ("beam.BeamMoE", "got runner 'chord'"),
        ("nemotron_shortcut.NemotronShortcutMoE", "launch with --moe-runner-backend"),
    ],
)
def test_a_model_that_needs_another_runner_stops_the_load(path, refusal, monkeypatch):
    model = families.checkpoint_in("modelopt nvfp4", (3,), 1)
    with server(model), pytest.raises(ValueError, match=refusal):
        build(path, families.config_with(), config_of(model.config, None), monkeypatch)


def test_every_model_that_gives_its_experts_the_factor_is_covered():
    """The others scale the router's weights or the sum themselves, under any runner."""
    folder = Path(importlib.import_module("sglang").__file__).parent / "srt/models"
    found = set()
    for path in folder.rglob("*.py"):
        if "routed_scaling_factor=" not in (text := path.read_text()):
            continue
        for call in ast.walk(ast.parse(text)):
            if isinstance(call, ast.Assign) and ast.unparse(call.targets[0]) == "self.experts":
                factors = [k for k in getattr(call.value, "keywords", []) if k.arg == "routed_scaling_factor"]
                if factors and ast.unparse(factors[0].value) != "1.0":
                    found.add(".".join(path.relative_to(folder).with_suffix("").parts))
    covered = {family.block.rsplit(".", 1)[0] for family in FAMILIES.values()}
    assert {"deepseek_v2", "nemotron_h"} <= found <= covered | {"beam", "nemotron_shortcut"}
