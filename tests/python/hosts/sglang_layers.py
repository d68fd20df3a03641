"""Builds, loads and runs SGLang's own MoE layer, as a model does under `--moe-runner-backend chord`."""

import contextlib
from unittest import mock

import torch

from hosts.checkpoint import PREFIX, TOP_K, quantization_config
from hosts.environment import DEVICE

HOPPER = mock.Mock(is_blackwell=False)


@contextlib.contextmanager
def server(model, tp=(1, 0), **flags):
    """The settings of one rank. `tp` is the size and the rank of the tensor parallelism within an expert."""
    from sglang.srt.layers.moe import utils
    from sglang.srt.runtime_context import get_context, get_flags, get_parallel

    flags = {"moe_runner_backend": "chord", "moe_a2a_backend": "none"} | flags
    backends = {
        "runner_backend": utils.resolve_moe_runner_backend(flags["moe_runner_backend"]),
        "a2a_backend": utils.MoeA2ABackend(flags["moe_a2a_backend"]),
    }
    ranks = {
        "moe_ep_size": model.ranks,
        "moe_ep_rank": model.rank,
        "moe_tp_size": tp[0],
        "moe_tp_rank": tp[1],
    }
    size, rank = model.ranks * tp[0], model.rank * tp[0] + tp[1]
    with (
        get_context().override_server_args(tp_size=size, ep_size=model.ranks, **flags),
        get_flags().moe.override(**backends),
        get_parallel().override(**ranks, tp_rank=rank, tp_group=None),
        mock.patch("sglang.srt.layers.moe.token_dispatcher.standard.get_device", return_value=DEVICE),
        mock.patch("sglang.srt.layers.quantization.modelopt_quant.get_platform", return_value=HOPPER),
    ):
        yield


def config_of(config, method):
    from sglang.srt.layers.quantization import QUANTIZATION_METHODS, mxfp4

    if config is None:
        return None
    # SGLang lists MXFP4 only where it finds a GPU, and a model's config tells ModelOpt's formats apart.
    classes = QUANTIZATION_METHODS | {
        "mxfp4": mxfp4.Mxfp4Config,
        "modelopt": QUANTIZATION_METHODS["modelopt_fp4"],
    }
    parsed = classes[method or config["quant_method"]].from_config({"ignore": []} | config)
    if config.get("expert_dtype") == "fp4":
        parsed.is_fp4_experts = True  # as the model's loader sets it
    return parsed


def create_layer(model, method=None, **options):
    from sglang.srt.layers.moe.ep_moe.layer import get_moe_impl_class

    config = config_of(options.pop("config", getattr(model, "config", quantization_config())), method)
    options = {"top_k": TOP_K, "params_dtype": model.dtype, "num_experts": model.experts} | options
    with torch.device(DEVICE):
        return get_moe_impl_class(config)(
            hidden_size=model.hidden,
            intermediate_size=model.width,
            layer_id=1,
            quant_config=config,
            prefix=PREFIX,
            **options,
        )


def fill(layer, tensors):
    for name, shard, expert, tensor in tensors:
        parameter = getattr(layer, name)
        parameter.weight_loader(parameter, tensor, f"{PREFIX}.{name}", shard_id=shard, expert_id=expert)


def load_layer(model, **options):
    layer = create_layer(model, **options)
    fill(layer, model.tensors())
    layer.quant_method.process_weights_after_loading(layer)
    return layer


def forward(layer, x, weights, ids):
    from sglang.srt.layers.moe.topk import StandardTopKOutput

    return layer(x, StandardTopKOutput(weights, ids, None))


def check(layer, model, factor=1):
    x, weights, ids = model.batch(19)
    model.check(forward(layer, x, weights, ids), x, factor * weights, ids)
