"""Builds, loads and runs SGLang's own MoE layer, as a model does under `--moe-runner-backend chord`."""

import contextlib
from unittest import mock

import torch

from hosts import network
from hosts.checkpoint import PREFIX, TOP_K, quantization_config
from hosts.environment import DEVICE
from hosts.network import Group

HOPPER = mock.Mock(is_blackwell=False)


def sglang_per_token_group_quant_fp8(
    x, group_size, eps=1e-10, column_major_scales=False, scale_tma_aligned=False, scale_ue8m0=False
):
    assert group_size == 128
    assert column_major_scales == scale_tma_aligned == scale_ue8m0
    codes, scale = network.in_groups(x, scale_ue8m0)
    return codes, network.by_columns(scale, as_exponents=True) if scale_ue8m0 else scale


@contextlib.contextmanager
def _deepep():
    """SGLang's own dispatcher, as on Hopper, over the stand-in for the library's buffer."""
    from sglang.srt.layers import deep_gemm_wrapper
    from sglang.srt.layers.moe.token_dispatcher import deepep
    from sglang.srt.runtime_context import get_resources

    with (
        mock.patch.object(deep_gemm_wrapper, "ENABLE_JIT_DEEPGEMM", True),
        mock.patch.object(deepep, "sglang_per_token_group_quant_fp8", sglang_per_token_group_quant_fp8),
        mock.patch.object(deepep, "_is_mnnvl_fabric_supported", return_value=False),
        mock.patch.object(deepep, "_tp_ranks_share_one_b200_host", autospec=True, return_value=False),
        mock.patch.dict(get_resources().buffers, clear=True),
        mock.patch("torch.cuda.get_device_properties", return_value=mock.Mock(multi_processor_count=132)),
    ):
        yield


@contextlib.contextmanager
def server(model, tp=(1, 0), **flags):
    """The settings of one rank. `tp` is the size and the rank of the tensor parallelism within an expert."""
    from sglang.srt.layers.moe import utils
    from sglang.srt.runtime_context import get_context, get_flags, get_parallel

    flags = {"moe_runner_backend": "chord", "moe_a2a_backend": "none"} | flags
    backends = {
        "runner_backend": utils.resolve_moe_runner_backend(flags["moe_runner_backend"]),
        "a2a_backend": utils.MoeA2ABackend(flags["moe_a2a_backend"]),
        "deepep_mode": utils.DeepEPMode(flags.get("deepep_mode", "auto")),
    }
    ranks = {
        "moe_ep_size": model.ranks,
        "moe_ep_rank": model.rank,
        "moe_tp_size": tp[0],
        "moe_tp_rank": tp[1],
    }
    ep_group = Group(model.rank, model.ranks)
    size, rank = model.ranks * tp[0], model.rank * tp[0] + tp[1]
    network.Place.rank, network.Place.ranks = model.rank, model.ranks
    with (
        _deepep() if backends["a2a_backend"].is_deepep() else contextlib.nullcontext(),
        get_context().override_server_args(tp_size=size, ep_size=model.ranks, **flags),
        get_flags().moe.override(**backends),
        get_parallel().override(**ranks, tp_rank=rank, tp_group=Group(rank, size), moe_ep_group=ep_group),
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
    parsed = classes[method or config["quant_method"]].from_config(
        {"ignore": [], "packed_modules_mapping": {}} | config
    )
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
