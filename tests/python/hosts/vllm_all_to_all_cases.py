"""Every all-to-all that chord takes, through vLLM's own code for it."""

import pytest
import torch

from hosts.checkpoint import Checkpoint
from hosts.environment import DEVICE
from hosts.fp4_checkpoint import Fp4Checkpoint
from hosts.vllm_layers import all_to_all, check, forward, load_layer, spy
from installed import skip_unless_served

SHAPE = 32, 2048, 128  # a hidden size that no all-to-all pads
BACKENDS = """allgather_reducescatter deepep_high_throughput deepep_low_latency deepep_v2 flashinfer_all2allv
flashinfer_nvlink_one_sided flashinfer_nvlink_two_sided mooncake_ep nixl_ep"""


def test_these_are_all_that_chord_takes():
    from chord_kernels.serving.for_vllm import choice

    assert set(choice._ALL_TO_ALLS) == set(BACKENDS.split())


@pytest.mark.parametrize("backend", BACKENDS.split())
@pytest.mark.parametrize("weights", ["int4", "mxfp4"])
def test_each_matches_pytorch(weights, backend, log):
    skip_unless_served(weights)
    model = (
        Checkpoint(DEVICE, shape=SHAPE) if weights == "int4" else Fp4Checkpoint(weights, DEVICE, shape=SHAPE)
    )
    layer = load_layer(model, config=getattr(model, "config", None), parallel=all_to_all(backend))
    assert "NoDPEP" not in type(layer.quant_method.moe_kernel.prepare_finalize).__name__
    assert "is serving" in log()[0]
    check(layer, model)


def test_deepep_v2_with_a_row_for_each_route(engine):
    if not hasattr(engine.kernel_config, "deepep_v2_do_expand"):
        pytest.skip("this vLLM has no such setting")
    engine.kernel_config.deepep_v2_do_expand = True
    model = Checkpoint(DEVICE, shape=SHAPE)
    check(load_layer(model, parallel=all_to_all("deepep_v2")), model)


@pytest.mark.parametrize("backend", ["deepep_high_throughput", "deepep_low_latency", "deepep_v2"])
def test_a_rank_that_receives_nothing_returns_zeros(backend):
    model = Checkpoint(DEVICE, shape=SHAPE)
    x, weights, ids = model.batch(3)
    remote = (torch.arange(8, device=DEVICE) + 2 * model.local).expand_as(ids)
    assert not forward(load_layer(model, parallel=all_to_all(backend)), x, weights, remote).any()


@pytest.mark.parametrize(
    ("backend", "has_deep_gemm", "sent"),
    [
        ("deepep_low_latency", False, torch.float8_e4m3fn),
        ("deepep_high_throughput", True, torch.float8_e4m3fn),
        ("deepep_high_throughput", False, torch.bfloat16),
        *((backend, True, torch.bfloat16) for backend in ("deepep_v2", "nixl_ep", "mooncake_ep")),
    ],
)
def test_fp8_rows_are_rounded_once(backend, has_deep_gemm, sent, monkeypatch):
    """DeepGEMM, a compiled library, makes vLLM's quantiser round its scales to powers of two."""
    from vllm.model_executor.layers.quantization.utils import fp8_utils
    from vllm.utils import deep_gemm

    skip_unless_served("mxfp4", activations="fp8")
    for module in (deep_gemm, fp8_utils):
        monkeypatch.setattr(module, "is_deep_gemm_e8m0_used", lambda: has_deep_gemm)
    monkeypatch.setenv("CHORD_FP8_ACTIVATIONS", "1")
    torch.manual_seed(0)
    model = Fp4Checkpoint("mxfp4", DEVICE, (0, 10), shape=SHAPE)
    layer = load_layer(model, config=model.config, parallel=all_to_all(backend), swiglu_limit=10.0)
    is_fused, batch = layer.quant_method.layout == "layer", model.batch(64)
    calls = spy(monkeypatch, "moe" if is_fused else "quantize_rows")
    error, as_sent = model.errors_in_fp8(forward(layer, *batch), *batch)
    assert error <= 1.1 * as_sent
    assert calls[0][1 if is_fused else 2].dtype == sent
