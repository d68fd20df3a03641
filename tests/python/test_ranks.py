"""Real ranks of vLLM, with no flag, against one rank of another backend. They may share one GPU."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from chord_kernels.engine_check import checkpoint, command, probes, results
from chord_kernels.engine_check.formats import FORMATS
from chord_kernels.engine_check.gpt_oss import GptOss
from chord_kernels.engine_check.ranks import Ranks, Sharding
from hosts import engine_steps
from installed import is_served, skip_unless_served
from servers import PATIENCE

pytestmark = [pytest.mark.gpu, pytest.mark.engine]

IN_FP8 = ("int4-fp8", "w4afp8")
MODELS = {
    name: checkpoint.Model(experts=16, width=512, layers=2, hidden=2048, weights=name)
    for name in ("int4", "nvfp4", "awq", *IN_FP8)
} | {"mxfp4 with biases": GptOss(experts=16, layers=1)}
EPLB = {"window_size": 4, "step_interval": 8, "num_redundant_experts": 4, "use_async": False}
SMALL = {"max_model_len": 512, "max_num_batched_tokens": 1024, "max_num_seqs": 16}

# The sharding, and the engine's other arguments.
DEPLOYMENTS = {
    "one": ({}, {}),
    "tp2": ({"tp": 2}, {}),
    "dp2+ep": ({"dp": 2, "ep": True}, {}),
    "dp2": ({"dp": 2}, {}),
    "tp2+ep+eplb": (
        {"tp": 2, "ep": True},
        {"enable_eplb": True, "eplb_config": EPLB | {"communicator": "torch_gloo"}},
    ),
}
OWN = {"int4": ("tp2", "dp2+ep", "dp2", "tp2+ep+eplb")} | dict.fromkeys(IN_FP8, ("one", "tp2"))
CASES = [(model, name) for model in MODELS for name in OWN.get(model, ("tp2", "dp2+ep"))]


@pytest.fixture(scope="module")
def run(tmp_path_factory, request):
    """Gives run(model, deployment, step). All start side by side. The deployment None is the reference."""
    folder, engines, starts = tmp_path_factory.mktemp("ranks"), {}, {}
    chosen = [item.callspec.params for item in request.session.items if "references" in item.fixturenames]
    with ThreadPoolExecutor(len(CASES) + len(MODELS)) as closers, contextlib.ExitStack() as stack:
        for model, sizes in MODELS.items():
            names = [case["name"] for case in chosen if case["model"] == model]
            if not names or not is_served(**FORMATS[sizes.weights].served_as):
                continue
            checkpoint.write(sizes, folder / model)
            for name in [None, *names]:
                ranks, others = DEPLOYMENTS.get(name, ({}, {"enforce_eager": True}))
                sharding = Sharding(**ranks, gpus=torch.cuda.device_count())
                variables = {"CHORD_REQUIRE": "1"} if name else {"CHORD_DISABLE": "1"}
                engines[model, name] = engine = Ranks(folder / f"{model}-{name}.log", variables, sharding)
                stack.callback(closers.submit, engine.close)
                starts[model, name] = engine.submit(
                    probes.start, folder / model, SMALL | sharding.arguments | others
                )

        def run(model, name, step, *arguments):
            starts[model, name](PATIENCE)
            return engines[model, name].submit(step, *arguments)(PATIENCE)

        yield run


@pytest.fixture(scope="module")
def references():
    return {}


@pytest.mark.parametrize(("model", "name"), CASES)
def test_the_ranks_agree_with_one_rank_of_another_backend(model, name, run, references):
    skip_unless_served(**FORMATS[MODELS[model].weights].served_as)
    before = run(model, name, engine_steps.expert_fingerprint)
    found = run(model, name, probes.logprobs)
    assert (run(model, name, engine_steps.expert_fingerprint) != before) == ("eplb" in name)
    for layers in run(model, name, probes.layers):
        assert layers == {"experts": ["ChordFusedExperts"], "taken": 2, "moe_layers": 2}
    if "eplb" in name:
        found += run(model, name, probes.logprobs)  # with the experts in their new places throughout
    if name == "tp2" and model not in ("mxfp4 with biases", *IN_FP8) and engine_steps.has_blocks():
        assert all("moe_block" in kernels for kernels in run(model, name, engine_steps.decode_kernels, 1))

    if model not in references:
        ((theirs,), (wanted,)) = run(model, None, probes.layers), run(model, None, probes.logprobs)
        assert not theirs["taken"]
        run(model, None, probes.zero_experts)
        control = results.distance(run(model, None, probes.logprobs)[0], wanted)["prefill"]
        references[model] = theirs["experts"], wanted, control
    experts, wanted, control = references[model]
    verdict = results.judged(found, wanted, control)
    print(model, name, "against", experts, verdict, "control", control)
    assert control > 0.1
    assert verdict["agrees"]


def test_the_command_compares_a_checkpoint_on_two_ranks(tmp_path):
    checkpoint.write(MODELS["int4"], tmp_path / "model")
    (tmp_path / "text").write_text(" ".join(f"t{index * index % 2039}" for index in range(3000)))
    arguments = (
        f"--model {tmp_path}/model --text {tmp_path}/text --tp 2 --ep --backends marlin chord --rounds 1"
    )
    assert command.main([*arguments.split(), "--logs", str(tmp_path), "--json", f"{tmp_path}/report"]) == 0
    report = json.loads((tmp_path / "report").read_text())
    assert (report["tokens"], report["backends"]["chord"]["taken"]) == (2997, 2)
    assert ("pass" in report["backends"]["chord"]) == (torch.cuda.device_count() > 1)
