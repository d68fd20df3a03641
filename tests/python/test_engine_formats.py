"""The whole vLLM engine, on a GPU, with a reduced checkpoint in each format other than Kimi's."""

import json

import pytest

from chord_kernels.engine_check import command
from chord_kernels.engine_check.formats import FORMATS
from installed import skip_unless_served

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
