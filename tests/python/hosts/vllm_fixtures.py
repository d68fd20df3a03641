"""The pytest plugin of the vLLM cases. It loads chord as vLLM does, through its entry point."""

import logging
from types import SimpleNamespace

import pytest
import torch

from chord_kernels.serving import report
from hosts import environment, vllm_network, vllm_ops
from hosts.environment import DEVICE
from installed import skip_unless_served


@pytest.fixture(scope="session", autouse=True)
def vllm():
    environment.install()
    if DEVICE == "cpu":
        vllm_ops.install_platform()
    vllm_network.install()
    if DEVICE == "cpu":
        vllm_ops.install_kernels()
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
    report.say_once.cache_clear()
    logger = logging.getLogger("vllm.chord")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "propagate", False)
    caplog.set_level(logging.INFO, logger.name)
    return lambda: [record.getMessage() for record in caplog.records if record.name == logger.name]


@pytest.fixture(autouse=True)
def engine(monkeypatch):
    """Gives vLLM's config. Its model has only the few fields that a layer reads."""
    from vllm.config import VllmConfig
    from vllm.config import vllm as current

    config, hf_config = VllmConfig(), SimpleNamespace(model_type="test")
    config.model_config = SimpleNamespace(
        quantization=None,
        quantization_config=None,
        hf_config=hf_config,
        hf_text_config=hf_config,
        dtype=torch.bfloat16,
    )
    monkeypatch.setattr(current, "_current_vllm_config", config)
    return config


@pytest.fixture
def fp4_engine(engine):
    for weights in ("mxfp4", "nvfp4"):
        skip_unless_served(weights)
    return engine


@pytest.fixture
def wna16_rank(monkeypatch):
    """The loader of `moe_wna16` asks the engine for its rank."""
    from vllm.model_executor.layers.quantization import moe_wna16

    monkeypatch.setattr(moe_wna16, "get_tp_group", lambda: SimpleNamespace(device=DEVICE), raising=False)
    monkeypatch.setattr(moe_wna16, "get_tensor_model_parallel_rank", lambda: 0, raising=False)
