"""The whole vLLM engine with LoRA adapters on the experts, and no flag, against Marlin."""

import contextlib
import json

import pytest

from chord_kernels.engine_check import adapters, checkpoint, probes, results
from chord_kernels.engine_check.ranks import Ranks, Sharding
from hosts import engine_models, engine_steps
from servers import PATIENCE

pytestmark = [pytest.mark.gpu, pytest.mark.engine]

OPTIONS = {
    "max_model_len": 512,
    "max_num_batched_tokens": 1024,
    "max_num_seqs": 16,
    "enable_lora": True,
    "max_loras": 2,
}
ENGINES = {
    "marlin": (1, {"moe_backend": "marlin", "enforce_eager": True}, {"CHORD_DISABLE": "1"}),
    "one": (1, {"compilation_config": {"cudagraph_capture_sizes": [1, 4, 16]}}, {"CHORD_REQUIRE": "1"}),
    "tp2": (2, {}, {"CHORD_REQUIRE": "1"}),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lora")
    checkpoint.write(engine_models.SMALL, folder / "model")
    for seed in (1, 2, 3):
        adapters.write(engine_models.SMALL, folder / str(seed), seed)
    return folder


@pytest.fixture(scope="module")
def run(folder):
    with contextlib.ExitStack() as stack:
        engines, starts = {}, {}
        for name, (tp, options, variables) in ENGINES.items():
            sharding = Sharding(tp=tp, gpus=1)
            engines[name] = stack.enter_context(
                contextlib.closing(Ranks(folder / f"{name}.log", variables, sharding))
            )
            starts[name] = engines[name].submit(
                probes.start, folder / "model", OPTIONS | sharding.arguments | options
            )

        def run(name, adapter_seeds, step=probes.logprobs, *arguments):
            starts[name](PATIENCE)
            engines[name].submit(
                probes.use_adapters, [seed and str(folder / str(seed)) for seed in adapter_seeds]
            )(PATIENCE)
            return engines[name].submit(step, *arguments)(PATIENCE)

        yield run


@pytest.mark.parametrize("name", ["one", "tp2"])
@pytest.mark.parametrize(
    "seeds", [(1, 2, None), (1, 2, 3), ()], ids=["two and none", "more than fit", "none"]
)
def test_logprobs_agree_with_marlins(name, seeds, run):
    (wanted,), (other,) = run("marlin", seeds), run("marlin", () if seeds else (1,))
    control = results.distance(other, wanted)["prefill"]
    verdict = results.judged(run(name, seeds), wanted, control)
    print(name, seeds, json.dumps(verdict), "control", control)
    assert verdict["agrees"]
    assert 10 * max(verdict["logprob"].values()) <= control


def test_only_a_batch_with_an_adapter_leaves_the_fused_layer(run):
    (plain,), (adapted,) = (run("one", seeds, engine_steps.decode_kernels, 1) for seeds in ((), (1,)))
    assert "::adapt<" in adapted
    assert "::adapt<" not in plain
