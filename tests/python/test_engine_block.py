"""The whole vLLM engine, with no flag, runs a small batch's blocks in one launch."""

import contextlib

import pytest
import torch

from chord_kernels.engine_check import checkpoint, probes
from chord_kernels.engine_check.engine import Engine
from hosts import engine_models, engine_steps
from servers import PATIENCE

pytestmark = [pytest.mark.gpu, pytest.mark.engine]


def test_one_token_takes_one_launch_under_torch_compile(tmp_path):
    if not any(card in torch.cuda.get_device_name() for card in ("H100 80GB", "H200")):
        pytest.skip("this card uses one launch only after chord tune")
    checkpoint.write(engine_models.SMALL, tmp_path / "model")
    options = {"max_model_len": 256, "max_num_batched_tokens": 256, "max_num_seqs": 16}
    with contextlib.closing(Engine(tmp_path / "engine.log", {})) as engine:
        engine.submit(probes.start, tmp_path / "model", options).result(PATIENCE)
        one, many = (
            " ".join(engine.submit(engine_steps.decode_kernels, n).result(PATIENCE)) for n in (1, 16)
        )
    assert "moe_block" in one
    assert "moe_gemm" not in one
    assert "moe_gemm" in many
