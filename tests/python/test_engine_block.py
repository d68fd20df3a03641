"""The whole vLLM engine, with no flag, runs a small batch's blocks in one launch."""

import contextlib

import pytest

from chord_kernels.engine_check import checkpoint, probes
from chord_kernels.engine_check.engine import Engine
from hosts import engine_models, engine_steps
from servers import PATIENCE

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.engine,
    pytest.mark.skipif(not engine_steps.has_blocks(), reason="this card needs chord tune for one launch"),
]


def test_one_token_takes_one_launch_under_torch_compile(tmp_path):
    checkpoint.write(engine_models.SMALL, tmp_path / "model")
    options = {"max_model_len": 256, "max_num_batched_tokens": 256, "max_num_seqs": 16}
    with contextlib.closing(Engine(tmp_path / "engine.log", {})) as engine:
        engine.submit(probes.start, tmp_path / "model", options).result(PATIENCE)
        one, many = (engine.submit(engine_steps.decode_kernels, n).result(PATIENCE) for n in (1, 16))
    assert "moe_block" in one
    assert "moe_gemm" not in one
    assert "moe_gemm" in many


def test_granite_keeps_its_perplexity_in_decode(granite, tmp_path):
    with (
        contextlib.closing(Engine(tmp_path / "chord.log", {})) as ours,
        contextlib.closing(Engine(tmp_path / "default.log", {"CHORD_DISABLE": "1"})) as default,
    ):
        found = ours.submit(engine_steps.perplexity_in_decode, granite)
        wanted = default.submit(engine_steps.perplexity, granite, {"enforce_eager": True}).result(PATIENCE)
        found = found.result(PATIENCE)
        kernels = ours.submit(engine_steps.decode_kernels, 1).result(PATIENCE)
    print(f"Perplexity: {found:.4f} through one launch, {wanted:.4f} without chord")
    assert "moe_block" in kernels
    assert "moe_gemm" not in kernels
    assert found == pytest.approx(wanted, rel=0.001)
