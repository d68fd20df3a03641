"""The whole vLLM engine, on a GPU, with a reduced checkpoint in each format other than Kimi's."""

import contextlib
import json

import pytest

from chord_kernels.engine_check import command
from chord_kernels.engine_check.engine import Engine
from chord_kernels.engine_check.formats import FORMATS
from hosts import engine_steps
from installed import skip_unless_served
from servers import PATIENCE

pytestmark = [pytest.mark.gpu, pytest.mark.engine]

CHECKPOINTS = {name: (name, f"--weights {name}") for name in ("mxfp4", "nvfp4", "awq")}
CHECKPOINTS["gpt-oss"] = "mxfp4", "--model gpt-oss"


@pytest.mark.parametrize("checkpoint", CHECKPOINTS)
def test_with_no_flag_chord_serves_and_agrees_with_humming(checkpoint, tmp_path):
    weights, choice = CHECKPOINTS[checkpoint]
    skip_unless_served(**FORMATS[weights].served_as)
    report = tmp_path / "report.json"
    arguments = f"{choice} --backends humming chord --layers 2 --rounds 1".split()
    assert command.main([*arguments, "--logs", str(tmp_path), "--json", str(report)]) == 0
    backends = json.loads(report.read_text())["backends"]
    assert backends["humming"]["experts"] == ["HummingIndexedExperts"]
    assert backends["chord"]["experts"] == ["ChordFusedExperts"]


def test_granite_in_fp8_keeps_nearly_its_perplexity(granite, tmp_path):
    skip_unless_served(activations="fp8")
    with (
        contextlib.closing(Engine(tmp_path / "bf16.log", {"CHORD_REQUIRE": "1"})) as exact,
        contextlib.closing(Engine(tmp_path / "fp8.log", {"CHORD_FP8_ACTIVATIONS": "all"})) as fast,
    ):
        scores = [
            each.submit(engine_steps.perplexity, granite, {"enforce_eager": True}) for each in (exact, fast)
        ]
        in_bf16, in_fp8 = (score.result(PATIENCE) for score in scores)
    print(f"Perplexity: {in_fp8:.4f} in FP8, {in_bf16:.4f} in BF16")
    assert "with FP8 activations" in fast.log.read_text()
    assert "with FP8 activations" not in exact.log.read_text()
    assert in_fp8 == pytest.approx(in_bf16, rel=0.006)
