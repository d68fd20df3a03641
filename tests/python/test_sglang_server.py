"""SGLang's whole server, on a GPU. It pins its own PyTorch, so CHORD_TEST_SGLANG names its Python."""

import os
import random
import shlex

import pytest

from chord_kernels.engine_check import adapters, checkpoint, results
from hosts import engine_models
from installed import lacking
from servers import Server

pytestmark = pytest.mark.gpu

# These only let several servers share the GPU.
SHARING = """--max-total-tokens 8192 --context-length 1024 --mem-fraction-static 0.9 --max-running-requests 8
--chunked-prefill-size 256"""


def launch(model, log, *flags):
    command = [
        *shlex.split(os.environ["CHORD_TEST_SGLANG"]),
        "-m",
        "sglang.launch_server",
        "--model-path",
        model,
    ]
    return Server([*command, *SHARING.split(), *flags], log)


def logprobs(server, **request):
    server.wait()
    draw = random.Random(0)
    prompts = [draw.choices(range(3, checkpoint.VOCABULARY), k=128) for _ in range(8)]
    sampling = {"temperature": 0, "max_new_tokens": 16, "ignore_eos": True}
    answers = server.post(
        "/generate",
        input_ids=prompts,
        sampling_params=sampling,
        return_logprob=True,
        logprob_start_len=0,
        **request,
    )
    return {
        phase: [
            [(token, logprob) for logprob, token, _ in answer["meta_info"][key][first:]] for answer in answers
        ]
        for phase, key, first in (
            ("prefill", "input_token_logprobs", 1),
            ("decode", "output_token_logprobs", 0),
        )
    }


@pytest.fixture(autouse=True)
def model(tmp_path):
    if "CHORD_TEST_SGLANG" not in os.environ:
        lacking("CHORD_TEST_SGLANG names no Python that has SGLang and chord")
    checkpoint.write(engine_models.SMALL, tmp_path / "model")


def test_chords_runner_agrees_with_the_default_one(tmp_path):
    engine_models.without_experts(tmp_path / "model", tmp_path / "control")
    with (
        launch(tmp_path / "model", tmp_path / "chord.log", "--moe-runner-backend", "chord") as ours,
        launch(tmp_path / "model", tmp_path / "default.log") as theirs,
        launch(tmp_path / "control", tmp_path / "control.log") as zeroed,
    ):
        found, wanted, without = map(logprobs, (ours, theirs, zeroed))
    assert "chord took 2 of 2 MoE layers" in ours.log.read_text()
    assert "chord took" not in theirs.log.read_text()
    control = results.distance(without, wanted)["prefill"]
    verdict = results.judged([found], wanted, control)
    print(verdict, "control", control)
    assert control > 0.1
    assert verdict["agrees"]


def test_two_adapters_and_none_agree_with_marlin(tmp_path):
    """With no flag, SGLang cannot load adapters for INT4 experts."""
    flags = ["--enable-lora", "--max-loras-per-batch", "3", "--lora-paths"]
    for seed, name in enumerate("ab"):
        adapters.write(engine_models.SMALL, tmp_path / name, seed)
        flags.append(f"{name}={tmp_path / name}")
    with (
        launch(tmp_path / "model", tmp_path / "chord.log", *flags, "--moe-runner-backend", "chord") as ours,
        launch(
            tmp_path / "model", tmp_path / "default.log", *flags, "--moe-runner-backend", "marlin"
        ) as theirs,
    ):
        found, wanted = (logprobs(server, lora_path=["a", "b", "a", None] * 2) for server in (ours, theirs))
        without = logprobs(theirs)
    assert "chord took 2 of 2 MoE layers" in ours.log.read_text()
    control = results.distance(without, wanted)["prefill"]
    verdict = results.judged([found], wanted, control)
    print(verdict, "control", control)
    assert verdict["agrees"]
    assert 10 * max(verdict["logprob"].values()) <= control
