"""`chord tune --model` finds what vLLM's own layer runs, for every config of the tests."""

import contextlib
import importlib
import inspect
import json
import subprocess
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from chord_kernels.serving import parameters, profile
from hosts import families, vllm_network
from hosts.environment import DEVICE
from hosts.network import Group
from hosts.vllm_family_cases import FAMILIES, OLD, block_class, one_stream  # noqa: F401
from hosts.vllm_layers import config_class, only_real
from program import PROGRAM

pytestmark = only_real  # as vLLM installs it; without it, MXFP4 is padded for Marlin

CONFIGS = Path(__file__).parents[2] / "configs"
BLOCKS = {
    "deepseek_v3": FAMILIES["Kimi K2"].block,
    "kimi_k2": FAMILIES["Kimi K2"].block,
    "kimi_linear": FAMILIES["Kimi K3"].block,
    "deepseek_v4": FAMILIES["DeepSeek v4"].block,
    "deepseek_ref": FAMILIES["Kimi K2"].block,
    "gpt_oss": FAMILIES["gpt-oss"].block,
    "nemotron_h": FAMILIES["Nemotron 3"].block,
    "minimax_m3_vl": FAMILIES["MiniMax M3"].block,
    "gemma4_text": f"{__name__}.bare_block",
    "qwen3_5_moe_text": OLD + "qwen3_next.Qwen3NextSparseMoeBlock",
    "toy_moe": f"{__name__}.bare_block",
}


def bare_block(config, quant_config, prefix):
    """The experts alone. Gemma's decoder layer makes this call."""
    from vllm.model_executor.models.gemma4 import FusedMoEFactory

    is_gemma = config.model_type == "gemma4_text"
    activation, top_k = (
        ("gelu_tanh", config.top_k_experts) if is_gemma else ("silu", config.num_experts_per_tok)
    )
    sizes = config.num_experts, top_k, config.hidden_size, config.moe_intermediate_size
    options = {"quant_config": quant_config, "prefix": f"{prefix}.experts", "activation": activation}
    return SimpleNamespace(experts=FusedMoEFactory(*sizes, **options))


def quantization_of(folder, root, text):
    """vLLM's class for it, as its ModelConfig chooses that."""
    from vllm.model_executor.layers.quantization import fp8
    from vllm.model_executor.models import bailing_moe_v3

    settings = root.get("quantization_config") or text.get("quantization_config")
    if (side := folder / "hf_quant_config.json").exists():
        settings = {"quant_method": "modelopt"} | json.loads(side.read_text())
        settings["quantization"] = {"group_size": 16, "exclude_modules": []} | settings["quantization"]
    method = "moe_wna16" if settings.get("sym") is False else settings["quant_method"]  # as users must ask
    if text["model_type"] == "deepseek_v4":
        kind = importlib.import_module("vllm.models.deepseek_v4.quant_config").DeepseekV4FP8Config
    elif method == "fp8":
        kind = fp8.Fp8Config
    else:
        kind = config_class("gpt_oss_mxfp4" if text["model_type"] == "gpt_oss" else method)
    quantization = kind.from_config(settings)
    if "routed_experts_quant_method" in settings:
        bailing_moe_v3._configure_ling_fp8_quant_config(quantization, families.config_with(**root))
    return quantization


def build_layer(folder, engine, ep, tp):
    from vllm.distributed import parallel_state
    from vllm.utils.torch_utils import set_default_torch_dtype

    root = json.loads((folder / "config.json").read_text())
    text = {"model_type": root["model_type"]} | root.get("text_config", root)
    dtype = getattr(torch, text.get("dtype") or text.get("torch_dtype") or "bfloat16")
    # These stand for the config classes' defaults and aliases, and for how Muse Spark reads its hidden size.
    text |= {"dtype": dtype, "hidden_size": text.get("moe_hidden_size", text["hidden_size"])}
    if text["model_type"] == "minimax_m3_vl":
        text |= {"num_local_experts": text["num_experts"], "intermediate_size": text["moe_intermediate_size"]}
    config = families.config_with(**{"use_routing_bias": True} | text)

    ranks, parallel = ep * tp, engine.parallel_config
    parallel.tensor_parallel_size, parallel.enable_expert_parallel = ranks, ep > 1
    vllm_network.join(0, ranks, 1, parallel.all2all_backend)
    parallel_state._TP = Group(0, ranks)
    engine.model_config.hf_config = engine.model_config.hf_text_config = config
    engine.model_config.dtype = dtype
    engine.quant_config = quantization_of(folder, root, text)
    kind = block_class(BLOCKS[text["model_type"]])
    offered = {
        "config": config, "vllm_config": engine, "parallel_config": parallel, "prefix": "model.layers.3.moe",
        "quant_config": engine.quant_config, "layer_idx": 3, "layer_id": 3, "num_hash_layers": 0,
    }  # fmt: skip
    with torch.device(DEVICE), set_default_torch_dtype(dtype):
        block = kind(**{key: offered[key] for key in inspect.signature(kind).parameters if key in offered})
    return block.experts.routed_experts


def plan_of(*options):
    """The sharding, the format, the activation and the shapes; or None if it is refused."""
    command = [PROGRAM, "tune", "--dry-run", "--layout=layer", "--tokens=1"]
    result = subprocess.run([*command, *map(str, options)], capture_output=True, text=True)
    assert result.returncode in (0, 2), result.stderr
    return result.stdout.splitlines()[:-1] if result.returncode == 0 else None


@pytest.fixture(autouse=True)
def no_weights(monkeypatch):
    """A real model's experts would fill the memory, and no profile depends on them."""
    from chord_kernels.serving.for_vllm.method import ChordMoEMethod

    allocate = parameters.allocate

    def describe_only(layer, described, projections):
        with torch.device("meta"):
            allocate(layer, described, projections)

    monkeypatch.setattr(parameters, "allocate", describe_only)
    monkeypatch.setattr(ChordMoEMethod, "_pack", lambda self, layer: None)


@pytest.mark.parametrize(("ep", "tp"), [(1, 1), (2, 1), (4, 1), (8, 1), (1, 2), (1, 4), (1, 8)])
@pytest.mark.parametrize("name", sorted(path.parent.name for path in CONFIGS.glob("*/config.json")))
def test_the_config_and_the_server_agree(name, ep, tp, engine, log, tmp_path, monkeypatch):
    if (name, tp) == ("compressed_mxfp4", 8) and metadata.version("vllm").startswith("0.35"):
        pytest.skip("vLLM 0.35 does not pad this shard, and --model follows 0.36")
    if name == "w4afp8":
        pytest.importorskip("vllm.model_executor.layers.quantization.w4afp8")  # new in 0.36
    monkeypatch.setattr(profile, "_profiles", [])
    monkeypatch.setenv("CHORD_WRITE_PROFILE", str(path := tmp_path / "server.yaml"))
    found = plan_of("--model", CONFIGS / name, "--ep", ep, "--tp", tp)
    with contextlib.suppress(*(() if found else (ValueError, AssertionError))):  # vLLM's own refusals
        layer = build_layer(CONFIGS / name, engine, ep, tp)
        if hasattr(layer.quant_method, "projections"):
            layer.quant_method.process_weights_after_loading(layer)
    assert found == (plan_of("--profile", path) if path.exists() else None), log()
