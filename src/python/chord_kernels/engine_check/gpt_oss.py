"""gpt-oss-120b's architecture, with fewer layers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from chord_kernels.engine_check.checkpoint import Model, normal
from chord_kernels.engine_check.formats import FORMATS
from chord_kernels.engine_check.probes import VOCABULARY

_HEADS, _KV_HEADS, _HEAD_SIZE = 64, 8, 64
_BIAS_SPREAD = 0.1


@dataclass(frozen=True)
class GptOss(Model):
    """Its first layer has experts too."""

    experts: int = 128
    width: int = 2880
    layers: int = 2
    hidden: int = 2880
    top_k: int = 4
    weights: str = "mxfp4"

    def config(self) -> dict[str, Any]:
        return {
            "architectures": ["GptOssForCausalLM"], "model_type": "gpt_oss", "dtype": "bfloat16",
            "hidden_size": self.hidden, "vocab_size": VOCABULARY, "num_hidden_layers": 1 + self.layers,
            "num_local_experts": self.experts, "intermediate_size": self.width,
            "num_experts_per_tok": self.top_k, "swiglu_limit": 7.0,
            "num_attention_heads": _HEADS, "num_key_value_heads": _KV_HEADS, "head_dim": _HEAD_SIZE,
            "sliding_window": 128, "max_position_embeddings": 131072, "rope_theta": 150000.0,
            "rope_scaling": {
                "rope_type": "yarn", "factor": 32.0, "beta_fast": 32.0, "beta_slow": 1.0, "truncate": False,
                "original_max_position_embeddings": 4096,
            },
            "bos_token_id": 0, "eos_token_id": 1, "tie_word_embeddings": False,
            "quantization_config": FORMATS[self.weights].config,
        }  # fmt: skip

    def layer(self, index: int) -> Iterator[tuple[str, Tensor]]:
        hidden = self.hidden
        plain = {
            "input_layernorm.weight": torch.ones(hidden),
            "post_attention_layernorm.weight": torch.ones(hidden),
            "self_attn.sinks": torch.randn(_HEADS),
        }
        for name, weight in {
            "self_attn.q_proj": normal(_HEADS * _HEAD_SIZE, hidden, gain=0.5),
            "self_attn.k_proj": normal(_KV_HEADS * _HEAD_SIZE, hidden),
            "self_attn.v_proj": normal(_KV_HEADS * _HEAD_SIZE, hidden),
            "self_attn.o_proj": normal(hidden, _HEADS * _HEAD_SIZE, gain=0.3),
            "mlp.router": normal(self.experts, hidden),
        }.items():
            plain |= {f"{name}.weight": weight, f"{name}.bias": torch.randn(len(weight)) * _BIAS_SPREAD}
        for name, n, k in (("gate_up_proj", 2 * self.width, hidden), ("down_proj", hidden, self.width)):
            stacks = FORMATS[self.weights].quantise(normal(self.experts, n, k))
            yield f"mlp.experts.{name}_blocks", stacks["weight"].view(self.experts, n, k // 32, -1).cpu()
            yield f"mlp.experts.{name}_scales", stacks["weight_scale"].cpu()
            plain[f"mlp.experts.{name}_bias"] = torch.randn(self.experts, n) * _BIAS_SPREAD
        for name, value in plain.items():
            yield name, value.to(self.dtype).cpu()
