"""What the tests of both engines need to build a model's own MoE block, and to know its result."""

from types import SimpleNamespace
from typing import NamedTuple

import torch

import reference
from hosts.checkpoint import Checkpoint, gptq_config, quantization_config
from hosts.environment import DEVICE
from hosts.fp4_checkpoint import Fp4Checkpoint, GptOssCheckpoint
from installed import skip_unless_served

EXPERTS, HIDDEN, WIDTH, TOP_K, FACTOR = 16, 2048, 128, 4, 2.5
PREFIX = "model.layers.1.mlp"
SCORES = {
    "sigmoid": torch.sigmoid,
    "softmax": lambda logits: logits.softmax(-1),
    "sqrtsoftplus": lambda logits: torch.nn.functional.softplus(logits).sqrt(),
}

# Each setting, under every name that a family gives it.
_SETTINGS = {
    "num_experts n_routed_experts num_local_experts": EXPERTS,
    "num_experts_per_tok num_experts_per_token": TOP_K,
    "hidden_size": HIDDEN,
    "moe_intermediate_size intermediate_size expert_hidden_dim moe_shared_expert_intermediate_size": WIDTH,
    "routed_scaling_factor router_scaling_factor route_scale": FACTOR,
    "n_shared_experts num_shared_experts n_group num_expert_group topk_group": 1,
    "norm_topk_prob moe_renormalize route_norm use_grouped_topk moe_router_enable_expert_bias": True,
    "scoring_func score_function moe_router_activation_func": "sigmoid",
    "latent_moe_use_norm sandwich_norm mlp_bias use_bias": False,
    "routed_expert_hidden_size activation_situ_beta activation_situ_linear_beta swiglu_limit": None,
    "hidden_act": "silu",
    "topk_method": "noaux_tc",
    "rms_norm_eps": 1e-5,
    "vocab_size num_hidden_layers": 64,
    "dtype": torch.bfloat16,
    "model_type": "test",
}


UNSCALED = {"scoring": "softmax", "factor": 1}


class Family(NamedTuple):
    block: str
    form: str = "int4"
    activation: tuple = ()
    settings: dict = {}  # noqa: RUF012
    router: dict = {}  # noqa: RUF012


def config_with(**changes):
    return SimpleNamespace(**{name: v for names, v in _SETTINGS.items() for name in names.split()} | changes)


def checkpoint_in(form, activation, ranks):
    options = {"shape": (EXPERTS, HIDDEN, WIDTH), "ranks": ranks, "rank": ranks - 1}
    if form.startswith("int4"):
        group, zeros = 128 if "g128" in form else 32, "zeros" in form
        rows, dtype = ("fp16", torch.float16) if "fp16" in form else ("bf16", torch.bfloat16)
        if form != "int4":
            skip_unless_served(activations=rows, zero_points=zeros, group_size=group)
        model = Checkpoint(DEVICE, **options, group=group, dtype=dtype, zeros=zeros)
        model.config = quantization_config(symmetric=not zeros, group_size=group)
    elif form == "gptq":
        skip_unless_served(group_size=128)
        model = Checkpoint(DEVICE, **options, group=128)
        model.config = gptq_config(dynamic={r"-:(?!.*\.experts\b).*": {}})
        model.tensors = model.gptq_tensors
    elif form == "gpt-oss":
        skip_unless_served("mxfp4")
        model = GptOssCheckpoint(DEVICE, limit=7, spreads=(6, 1), **options)
    else:
        model = Fp4Checkpoint(form, DEVICE, activation, **options)
        skip_unless_served(model.format)
        if "modelopt" in form:
            model.config = model.config | {"ignore": ["*shared*", "*gate", "*latent*", "*_proj"]}
    if model.config["quant_method"] == "compressed-tensors":
        model.config = model.config | {"ignore": [r"re:(?!.*\.experts\b).*"]}
    return model


def make_transparent(block, experts):
    """The block then gives its routed sum alone, and a token's first values are its logits."""
    own = set(map(id, experts.parameters())) - {id(getattr(experts, "e_score_correction_bias", None))}
    for name, parameter in block.named_parameters():
        if id(parameter) in own:
            continue
        parameter.data.zero_()
        if parameter.dim() == 2 and "shared" not in name:
            parameter.data.fill_diagonal_(1)


def rows_without_ties(tokens):
    x = torch.randn(tokens, HIDDEN, device=DEVICE).bfloat16()
    x[:, :EXPERTS] = torch.rand(tokens, EXPERTS, device=DEVICE).argsort() / 4 - 2
    return x


def check(block, model, scoring="sigmoid", factor=FACTOR):
    """`block` takes the rows. The router is the one that every family here defines."""
    x = rows_without_ties(9)
    weights, ids = SCORES[scoring](x[:, :EXPERTS].float()).topk(TOP_K)
    weights *= factor / weights.sum(-1, keepdim=True)
    settings = getattr(model, "activation", ()), getattr(model, "biases", (None, None))
    fp8 = getattr(model, "fp8", False)
    want = reference.general_moe(x, model.w13, model.w2, model.local_ids(ids), weights, *settings)
    assert want.any()
    with torch.no_grad(), torch.compiler.set_stance("force_eager"):
        reference.assert_rows_close(block(x.clone()), want, 2**-3 if fp8 else 2**-6)
