"""`chord bench --compare` on a GPU, with the real peers."""

import json
import subprocess
import sys

import pytest

from installed import skip_unless_served
from program import PROGRAM

pytestmark = pytest.mark.gpu

PROFILE = """
card: any
arch: sm90
model: {experts: 16, top_k: 2, hidden_size: 512, expert_width: 256}
ep: 2
layouts: [indexed, contiguous, masked]
tokens: [24]
"""


MODULES = {
    "humming": "humming.ops",
    "marlin": "vllm._moe_C_stable_libtorch",
    "cutlass": "vllm._C_stable_libtorch",
}
IN_16_BITS = [("int4", "bf16"), ("mxfp4", "bf16"), ("nvfp4", "bf16"), ("int4-zeros", "fp16")]
CASES = [(peer, *format) for peer in ("humming", "marlin") for format in IN_16_BITS]
CASES += [("humming", "mxfp4", "fp8"), ("humming", "int4", "fp8"), ("cutlass", "int4", "fp8")]


@pytest.mark.parametrize(("peer", "weights", "activations"), CASES)
def test_a_peer_is_checked_and_timed_in_every_layout(peer, weights, activations, tmp_path):
    module = MODULES[peer]
    skip_unless_served(
        weights.removesuffix("-zeros"), activations=activations, zero_points="zeros" in weights
    )
    if subprocess.run([sys.executable, "-c", f"import torch, {module}"]).returncode:
        pytest.skip(f"{module} does not load")
    (tmp_path / "small.yaml").write_text(PROFILE)
    command = [
        PROGRAM,
        "bench",
        "--profile",
        "small.yaml",
        "--seconds",
        "0.01",
    ]
    command += ["--weights", weights, "--compare", peer, "--python", sys.executable, "--json", "out.json"]
    command += ["--activations", activations, *["--group-size", "128"] * (peer == "cutlass")]
    subprocess.run(command, cwd=tmp_path, check=True)
    cases = json.loads((tmp_path / "out.json").read_text())["cases"]
    assert [case["layout"] for case in cases] == ["indexed", "contiguous", "masked"]
    for case in cases:
        assert (case["weights"], case["activations"]) == (weights, activations)
        parts = [projection["peers"][peer] for projection in case["projections"]]
        assert case["peers"][peer]["us"] == pytest.approx(sum(part["us"] for part in parts), abs=0.02)
        assert all(0 < part["us_range"][0] <= part["us"] <= part["us_range"][1] for part in parts)
