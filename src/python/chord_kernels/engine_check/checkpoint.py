"""Writes a random checkpoint, by default with Kimi K2's architecture, and a toy tokenizer."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import Tensor

from chord_kernels.engine_check.formats import FORMATS
from chord_kernels.engine_check.probes import VOCABULARY

_HEADS, _DENSE_WIDTH = 8, 2304  # one TP8 rank's


@dataclass(frozen=True)
class Model:
    """One dense layer, and then `layers` MoE layers. Of `ranks` shares of the experts, it holds the first."""

    experts: int
    width: int
    layers: int
    ranks: int = 1
    hidden: int = 7168
    top_k: int = 8
    weights: str = "int4"

    @property
    def dtype(self) -> torch.dtype:
        dtype: torch.dtype = getattr(torch, FORMATS[self.weights].dtype)
        return dtype

    def config(self) -> dict[str, Any]:
        return _config(self)

    def layer(self, index: int) -> Iterator[tuple[str, Tensor]]:
        return _layer(self, has_experts=index > 0)


def _config(model: Model) -> dict[str, Any]:
    return {
        "architectures": ["DeepseekV3ForCausalLM"], "model_type": "deepseek_v3",
        "dtype": FORMATS[model.weights].dtype,
        "hidden_size": model.hidden, "vocab_size": VOCABULARY, "intermediate_size": _DENSE_WIDTH,
        "num_hidden_layers": 1 + model.layers, "first_k_dense_replace": 1, "moe_layer_freq": 1,
        "num_nextn_predict_layers": 0, "hidden_act": "silu", "rms_norm_eps": 1e-5,
        "n_routed_experts": model.experts, "moe_intermediate_size": model.width, "n_shared_experts": 1,
        "num_experts_per_tok": model.top_k, "n_group": 1, "topk_group": 1, "norm_topk_prob": True,
        "routed_scaling_factor": 2.827, "scoring_func": "sigmoid", "topk_method": "noaux_tc",
        "num_attention_heads": _HEADS, "num_key_value_heads": _HEADS, "q_lora_rank": 1536,
        "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
        "max_position_embeddings": 262144, "rope_theta": 50000.0,
        "rope_scaling": {
            "type": "yarn", "factor": 64.0, "beta_fast": 32.0, "beta_slow": 1.0, "mscale": 1.0,
            "mscale_all_dim": 1.0, "original_max_position_embeddings": 4096,
        },
        "bos_token_id": 0, "eos_token_id": 1, "tie_word_embeddings": False,
        "quantization_config": _quantization_config(model),
    }  # fmt: skip


def _quantization_config(model: Model) -> dict[str, Any]:
    """In `w4afp8`, a dense layer is in FP8 unless it is named."""
    config = FORMATS[model.weights].config
    if model.weights != "w4afp8":
        return config
    dense = [
        f"self_attn.{name}" for name in ("q_a_proj", "q_b_proj", "kv_a_proj_with_mqa", "kv_b_proj", "o_proj")
    ]
    dense += [
        f"{mlp}.{name}_proj" for mlp in ("mlp", "mlp.shared_experts") for name in ("gate", "up", "down")
    ]
    return config | {
        "ignored_layers": [f"model.layers.{i}.{name}" for i in range(1 + model.layers) for name in dense]
    }


def write_description(model: Model, folder: Path) -> None:
    """All but the weights."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(model.config(), indent=1))
    tokenizer = Tokenizer(models.WordLevel({f"t{i}": i for i in range(VOCABULARY)}, unk_token="t2"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "PreTrainedTokenizerFast"}))


def write(model: Model, folder: Path, seed: int = 0, device: str = "cuda") -> None:
    write_description(model, folder)
    torch.manual_seed(seed)
    with torch.device(device), ThreadPoolExecutor(4) as pool:
        files = [pool.submit(save_file, _ends(model), folder / "model-ends.safetensors")]
        for index in range(1 + model.layers):
            tensors = {f"model.layers.{index}.{name}": value for name, value in model.layer(index)}
            files.append(pool.submit(save_file, tensors, folder / f"model-{index}.safetensors"))
    for file in files:
        file.result()


def normal(*shape: int, gain: float = 1.0) -> Tensor:
    return torch.randn(shape).mul_(gain / shape[-1] ** 0.5)


def _ends(model: Model) -> dict[str, Tensor]:
    tensors = {
        "model.embed_tokens.weight": torch.randn(VOCABULARY, model.hidden),
        "model.norm.weight": torch.ones(model.hidden),
        "lm_head.weight": normal(VOCABULARY, model.hidden, gain=2),
    }
    return {name: value.to(model.dtype).cpu() for name, value in tensors.items()}


def _layer(model: Model, has_experts: bool) -> Iterator[tuple[str, Tensor]]:
    hidden = model.hidden
    mlp, width = ("mlp.shared_experts", model.width) if has_experts else ("mlp", _DENSE_WIDTH)
    plain = {
        "input_layernorm": torch.ones(hidden),
        "post_attention_layernorm": torch.ones(hidden),
        "self_attn.q_a_layernorm": torch.ones(1536),
        "self_attn.kv_a_layernorm": torch.ones(512),
        "self_attn.q_a_proj": normal(1536, hidden),
        "self_attn.q_b_proj": normal(_HEADS * 192, 1536, gain=0.5),
        "self_attn.kv_a_proj_with_mqa": normal(576, hidden),
        "self_attn.kv_b_proj": normal(_HEADS * 256, 512),
        "self_attn.o_proj": normal(hidden, _HEADS * 128, gain=0.3),
        f"{mlp}.gate_proj": normal(width, hidden),
        f"{mlp}.up_proj": normal(width, hidden),
        f"{mlp}.down_proj": normal(hidden, width, gain=0.3),
    }
    if has_experts:
        plain["mlp.gate"] = normal(model.experts, hidden)
        yield "mlp.gate.e_score_correction_bias", (torch.randn(model.experts) * 0.01).cpu()
        for projection in (
            ("gate_proj", width, hidden),
            ("up_proj", width, hidden),
            ("down_proj", hidden, width),
        ):
            yield from _experts(model, *projection)
    for name, value in plain.items():
        yield f"{name}.weight", value.to(model.dtype).cpu()


def _experts(model: Model, projection: str, n: int, k: int) -> Iterator[tuple[str, Tensor]]:
    stacks = FORMATS[model.weights].quantise(normal(model.experts // model.ranks, n, k))
    for name, stack in stacks.items():
        for expert, tensor in enumerate(stack.cpu()):
            yield f"mlp.experts.{expert}.{projection}.{name}", tensor
