"""`chord bench` compares what it says it does."""

import json

import pytest

from program import chord

pytestmark = pytest.mark.gpu

SMALL_EXPERTS = """
card: h200
arch: sm90
model: {experts: 32, top_k: 8, hidden_size: 1024, expert_width: 512}
layouts: [indexed]
bench: [{layout: indexed, phase: prefill, sizes: [8192]}]
"""


@pytest.fixture
def bench(tmp_path):
    def run(*options):
        (profile := tmp_path / "small.yaml").write_text(SMALL_EXPERTS)
        chord("bench", "--profile", profile, "--seconds=0.05", "--json", tmp_path / "out.json", *options)
        return json.loads((tmp_path / "out.json").read_text())["cases"][0]

    return run


def test_the_untuned_time_of_a_layer_is_the_fused_layers(bench):
    poor = "mma-m8-n128-s2-c2-p1-k0-e0"
    case = bench("--layout=layer", "--untuned", "--schedule", poor)
    assert case["layer"]["gate_up_schedule"] == poor != case["layer"]["untuned"]["gate_up_schedule"]
    assert case["untuned_us"] == case["layer"]["untuned"]["us"]
