"""Each family's own MoE block, with and without an all-to-all: it matches PyTorch, or chord declines."""

import importlib.util
import inspect
import re
from pathlib import Path

import pytest
import torch

from hosts import families, vllm_network
from hosts.environment import DEVICE, REAL_HUMMING
from hosts.families import UNSCALED, Family
from hosts.vllm_layers import MOST_TOKENS, config_class, fill, forward
from hosts.vllm_model_cases import v4_options

OLD, NEW = "vllm.model_executor.models.", "vllm.models."
K3 = {
    "hidden_act": "situ", "activation_situ_beta": 0.5, "activation_situ_linear_beta": 2.0,
    "routed_expert_hidden_size": families.HIDDEN,
}  # fmt: skip
V4 = {"scoring_func": "sqrtsoftplus", "swiglu_limit": 0.5, "expert_dtype": "fp4", "n_shared_experts": None}
FAMILIES = {
    "Kimi K2": Family(OLD + "deepseek_v2.DeepseekV2MoE"),
    "Kimi K3": Family(NEW + "kimi_k3.nvidia.model.KimiMoE", "mxfp4", (1, 0.5, 2), K3),
    "Kimi Linear": Family(NEW + "kimi_k3.nvidia.model.KimiMoE"),
    "gpt-oss": Family(OLD + "gpt_oss.MLPBlock", "gpt-oss", router=UNSCALED),
    **{
        f"DeepSeek {name}": Family(
            f"{NEW}deepseek_{name}.nvidia.model.DeepseekV4MoE",
            "mxfp4",
            (0, 0.5),
            V4,
            {"scoring": "sqrtsoftplus"},
        )
        for name in ("v4", "v41")
    },
    "Qwen3": Family(OLD + "qwen3_moe.Qwen3MoeSparseMoeBlock", "gptq", router=UNSCALED),
    "GLM": Family(OLD + "glm4_moe.Glm4MoE"),
    "Nemotron 3": Family(
        NEW + "nemotron_h.common.model.NemotronHMoE", "modelopt nvfp4", (3,), {"mlp_hidden_act": "relu2"}
    ),
    "Ling": Family(OLD + "bailing_moe.BailingMoE"),
    "Hunyuan 3": Family(OLD + "hy_v3.HYV3MoEFused"),
    "Hunyuan 4": Family(NEW + "hy_v4.nvidia.moe.HYV4MoEFused"),
    "MiniMax M3": Family(
        NEW + "minimax_m3.nvidia.model.MiniMaxM3MoE",
        "modelopt nvfp4",
        (0, 0.5, 0, 1.702, 1),
        {"swiglu_limit": 0.5, "swiglu_alpha": 1.702, "swiglu_beta": 1.0, "use_routing_bias": True},
    ),
    "Beam": Family(NEW + "beam.nvidia.moe.BeamSparseMoeBlock"),
}
ALL_TO_ALLS = [None, "deepep_high_throughput", "deepep_low_latency"]


def block_class(path):
    module, name = path.rsplit(".", 1)
    if "nemotron_h" in module and not importlib.util.find_spec(NEW + "nemotron_h"):
        module = OLD + "nemotron_h"  # in vLLM 0.35
    return getattr(importlib.import_module(module), name)


def build(path, model, config, engine, backend):
    """As a model's decoder layer builds it."""
    from vllm.utils.torch_utils import set_default_torch_dtype

    kind, module = block_class(path), path.rsplit(".", 1)[0]
    parallel = engine.parallel_config
    if backend:
        parallel.data_parallel_size, parallel.enable_expert_parallel = 2, True
        parallel.all2all_backend = backend
    vllm_network.join(model.rank, model.ranks, model.ranks, parallel.all2all_backend)
    engine.scheduler_config.max_num_batched_tokens = MOST_TOKENS
    engine.model_config.hf_config = engine.model_config.hf_text_config = config
    if "deepseek_v4" in module:
        options = v4_options(module.split(".")[2])
        engine.quant_config = options["quantization"].from_config(options["config"])
    else:
        method = "gpt_oss_mxfp4" if "gpt_oss" in module else model.config["quant_method"]
        engine.quant_config = config_class(method).from_config(model.config)
    offered = {
        "config": config, "vllm_config": engine, "parallel_config": parallel, "prefix": families.PREFIX,
        "quant_config": engine.quant_config, "layer_idx": 1, "layer_id": 1, "num_hash_layers": 0,
        "intermediate_size": families.WIDTH,
    }  # fmt: skip
    with torch.device(DEVICE), set_default_torch_dtype(engine.model_config.dtype):
        block = kind(**{key: offered[key] for key in inspect.signature(kind).parameters if key in offered})
    for module in block.modules():  # the router's GEMM is then PyTorch's, not a kernel that vLLM compiles
        vars(module).update({flag: False for flag in vars(module) if re.fullmatch("allow_.*_gemm", flag)})
    return block


def loaded(family, engine, backend=None):
    """The checkpoint and the block."""
    model = families.checkpoint_in(family.form, family.activation, 2 if backend else 1)
    block = build(family.block, model, families.config_with(**family.settings), engine, backend)
    layer = block.experts.routed_experts
    families.make_transparent(block, layer)
    if family.form == "gpt-oss":
        for parameter, stack in model.stacks("bias"):
            getattr(layer, parameter).weight_loader(getattr(layer, parameter), stack, parameter, None, None)
    else:
        fill(layer, model.tensors())
    layer.quant_method.process_weights_after_loading(layer)
    return model, block


def in_a_step(block, engine):
    from vllm.forward_context import DPMetadata, create_forward_context, override_forward_context

    def step(x):
        is_shared = engine.parallel_config.data_parallel_size > 1
        ranks = DPMetadata(torch.tensor([0, len(x)])) if is_shared else None
        with override_forward_context(create_forward_context(None, engine, dp_metadata=ranks)):
            return block(x)

    return step


@pytest.fixture(autouse=True)
def one_stream(monkeypatch):
    from vllm.model_executor.layers.fused_moe.router.gate_linear import GateLinear

    monkeypatch.setattr(GateLinear, "_register_sm90_bf16x3_warmup", lambda self: None, raising=False)
    if DEVICE == "cpu":
        monkeypatch.setattr(torch.cuda, "Event", type("Event", (), {}))
        monkeypatch.setattr(torch.cuda, "Stream", type("Stream", (), {"__new__": lambda cls: None}))
    monkeypatch.setenv("VLLM_DISABLE_SHARED_EXPERTS_STREAM", str(int(DEVICE == "cpu")))


@pytest.mark.parametrize("backend", ALL_TO_ALLS)
@pytest.mark.parametrize("name", FAMILIES)
def test_each_familys_block_matches_pytorch(name, backend, engine, log, monkeypatch):
    family = FAMILIES[name]
    if backend == "deepep_low_latency" and "nvfp4" in family.form:
        if not REAL_HUMMING:
            pytest.skip("without Humming, vLLM has no backend for this")
        monkeypatch.setenv("VLLM_HUMMING_MOE_GEMM_TYPE", "grouped_masked")
    model, block = loaded(family, engine, backend)
    assert "is serving" in log()[-1]
    model.fp8 = "FP8" in log()[-1]
    families.check(in_a_step(block, engine), model, **family.router)


@pytest.mark.parametrize("backend", ALL_TO_ALLS[:2])
@pytest.mark.parametrize("form", ["mxfp4", "compressed mxfp4"])
def test_ergo_keeps_experts_that_take_its_hook(form, backend, engine, log, monkeypatch):
    ergo = pytest.importorskip(NEW + "ergo.nvidia.moe", reason="vLLM 0.35 has no such model")
    model = families.checkpoint_in(form, (3,), 2 if backend else 1)
    config = ergo.ErgoConfig(
        hidden_size=families.HIDDEN,
        num_experts=families.EXPERTS,
        num_experts_per_tok=families.TOP_K,
        moe_intermediate_size=families.WIDTH,
        shared_intermediate_size=families.WIDTH,
    )
    method = build(
        f"{ergo.__name__}.ErgoMoE", model, config, engine, backend
    ).experts.routed_experts.quant_method
    assert log() == [
        "chord leaves an MoE layer to vLLM: its model works on each route's output before the sum"
    ]
    hookable = ergo.MarlinExperts, ergo.HummingIndexedExperts, ergo.HummingGroupedExperts
    assert issubclass(method.experts_cls, hookable)


# vLLM's models that look inside their experts, and why chord is safe in each.
LOOKING_INSIDE = {
    "beam": "covered above; it defers the sum only for TRT-LLM's experts",
    "deepseek_v41": "covered above; its decode kernels need --monokernel, which is declined",
    "ergo": "declined, above",
    "flint": "it reads only unquantised experts, and has its own layer for NVFP4",
    "glm5next": "its decode kernels need --monokernel",
    "gpt_oss": "covered above",
    "inkling": "covered above",
    "kimi_k3": "covered above; its decode kernels need --monokernel",
    "minimax_m3": "covered above; its decode kernels need --monokernel",
    "muse_spark": "declined for its layer's class",
    "nemotron_shortcut": "declined for its layer's class",
    "transformers": "its subclass only routes",
    "zaya": "it reads only FP8 experts",
}


def test_no_other_model_looks_inside_its_experts():
    root = Path(importlib.import_module("vllm").__file__).parent
    signs = re.compile(
        r"post_gemm2_hook|\.moe_kernel\b|\"experts_cls\"|routed_experts\.w(13|2)_\w+[,.)]|\(RoutedExperts\)"
        r"|\(routed, f\"\{w\}_weight"
    )
    found = {
        path.relative_to(folder).parts[0].removesuffix(".py")
        for folder in (root / "models", root / "model_executor/models")
        for path in folder.rglob("*.py")
        if not {"amd", "xpu", "cpu"} & set(path.parts) and signs.search(path.read_text())
    }
    assert {"gpt_oss", "kimi_k3"} <= found <= LOOKING_INSIDE.keys()


def test_inkling_loads_its_alternating_rows_itself(engine):
    model = families.checkpoint_in("modelopt nvfp4", (), 1)
    settings = dict.fromkeys(
        ("norm_after_topk", "shared_expert_sink", "use_gate_bias", "use_global_scale"), True
    )
    config = families.config_with(gate_activation="sigmoid", **settings)
    block = build(NEW + "inkling.nvidia.moe.InklingMoE", model, config, engine, None)
    for prefix, (words, scale, factors) in (("w13", model.w13), ("w2", model.w2)):
        for name, stack in (("weight", words.view(torch.uint8)), ("weight_scale", scale)):
            stored = torch.stack(stack.chunk(2, 1), 2).flatten(1, 2) if prefix == "w13" else stack
            block.load_expert_weight(f"experts.{prefix}_{name}", stored)
        halves = factors[:, [0, -1]] if prefix == "w13" else factors[:, 0]
        block.load_expert_weight(f"experts.{prefix}_weight_scale_2", halves)
    layer = block.experts.routed_experts
    layer.quant_method.process_weights_after_loading(layer)
    assert layer.quant_method.layout == "layer"
    batch = model.batch(9, families.TOP_K)
    model.check(forward(layer, *batch), *batch)
