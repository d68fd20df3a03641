"""The pytest plugin of the vLLM cases. It loads chord as vLLM does, through its entry point."""

import logging
from types import SimpleNamespace

import pytest
import torch

from chord_kernels.serving import report
from hosts import environment, vllm_ops
from hosts.environment import DEVICE
from installed import skip_unless_served


@pytest.fixture(scope="session", autouse=True)
def vllm():
    environment.install()
    vllm_ops.install(DEVICE)
    from vllm.forward_context import override_forward_context
    from vllm.plugins import load_general_plugins
    from vllm.v1.worker.workspace import init_workspace_manager

    load_general_plugins()
    init_workspace_manager(torch.device(DEVICE))
    with override_forward_context(SimpleNamespace(dp_metadata=None)):
        yield


@pytest.fixture
def log(caplog, monkeypatch):
    """Gives chord's lines so far."""
    report._say_once.cache_clear()
    logger = logging.getLogger("vllm.chord")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "propagate", False)
    caplog.set_level(logging.INFO, logger.name)
    return lambda: [record.getMessage() for record in caplog.records if record.name == logger.name]


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    """One process stands for a rank: an all-to-all delivers the rank's own tokens."""
    from vllm.model_executor.layers.fused_moe import all2all_utils
    from vllm.model_executor.layers.quantization import humming

    from hosts.vllm_layers import local_dispatch

    monkeypatch.setattr(all2all_utils, "maybe_roundup_layer_hidden_size", lambda size, *_: size)
    monkeypatch.setitem(
        humming.make_humming_moe_kernel.__globals__, "maybe_make_prepare_finalize", local_dispatch
    )


@pytest.fixture
def fp4_engine(monkeypatch):
    """Gives the config that vLLM's FP4 methods ask of the engine around them."""
    from vllm.config import KernelConfig
    from vllm.config import vllm as current
    from vllm.distributed import parallel_state

    for weights in ("mxfp4", "nvfp4"):
        skip_unless_served(weights)
    model = SimpleNamespace(quantization=None, quantization_config=None, hf_config=SimpleNamespace())
    config = SimpleNamespace(model_config=model, kernel_config=KernelConfig())
    monkeypatch.setattr(current, "_current_vllm_config", config)
    monkeypatch.setattr(parallel_state, "_TP", SimpleNamespace(rank_in_group=0, world_size=1))
    return config


@pytest.fixture
def wna16_rank(monkeypatch):
    """The loader of `moe_wna16` asks the engine for its rank."""
    from vllm.model_executor.layers.quantization import moe_wna16

    monkeypatch.setattr(moe_wna16, "get_tp_group", lambda: SimpleNamespace(device=DEVICE), raising=False)
    monkeypatch.setattr(moe_wna16, "get_tensor_model_parallel_rank", lambda: 0, raising=False)
