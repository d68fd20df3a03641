"""The parts of chord-check-vllm that need no GPU."""

import concurrent.futures
import math
import os
import sys
import time
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import reference
from chord_kernels import _native
from chord_kernels.engine_check import checkpoint, command, probes, results
from chord_kernels.engine_check.engine import Engine, EngineFailure
from chord_kernels.engine_check.formats import FORMATS
from chord_kernels.engine_check.gpt_oss import GptOss
from chord_kernels.engine_check.ranks import Ranks, Sharding


def test_the_checkpoint_holds_one_ranks_experts_at_unit_gain(tmp_path):
    checkpoint.write(checkpoint.Model(16, 64, layers=1, ranks=8, hidden=256), tmp_path, device="cpu")
    tensors = load_file(tmp_path / "model-1.safetensors")
    assert {name.split(".")[5] for name in tensors if ".experts." in name} == {"0", "1"}
    assert tensors["model.layers.1.mlp.gate.weight"].shape == (16, 256)
    up = (tensors[f"model.layers.1.mlp.experts.1.up_proj.weight_{part}"] for part in ("packed", "scale"))
    assert reference.dequantised(*up).norm(dim=1).mean() == pytest.approx(1, rel=0.05)


def test_gpt_oss_has_the_tensors_that_its_own_class_expects(tmp_path):
    transformers = pytest.importorskip("transformers")
    checkpoint.write(GptOss(experts=4, width=64, layers=1, hidden=128), tmp_path, device="cpu")
    with torch.device("meta"):
        own = transformers.GptOssForCausalLM(transformers.AutoConfig.from_pretrained(tmp_path))
    shapes = {}
    for file in tmp_path.glob("*.safetensors"):
        for name, tensor in load_file(file).items():
            if name.endswith("_blocks"):
                experts, n, groups, size = tensor.shape
                shapes[name.removesuffix("_blocks")] = (experts, 2 * groups * size, n)
            elif not name.endswith("_scales"):
                shapes[name] = tensor.shape
    assert shapes == {name: tensor.shape for name, tensor in own.state_dict().items()}


@pytest.mark.parametrize("weights", FORMATS)
def test_each_quantiser_is_as_close_as_four_bits_allow(weights):
    exact = torch.randn(2, 64, 512, generator=torch.Generator().manual_seed(0)) / 512**0.5
    stored = reference.stored_weights(FORMATS[weights].quantise(exact.clone()))
    assert (reference.dequantised(*stored) - exact).norm() < 0.125 * exact.norm()


def test_a_layers_time_leaves_out_the_dense_layer_and_the_hosts_gaps():
    starts = [step * 1000 + offset for step in range(2) for offset in (0, 30, 130, 231)]
    launches = {"attention": [(start, 9) for start in starts], "sampler": [(900, 50), (1900, 50)]}
    assert probes.periods(launches, layers=4, passes=2) == [100, 101, 100, 101]
    launches["experts"] = [(35, 20), (200, 40)]  # one overlaps attention, and one runs into the next layer
    assert probes.periods(launches, layers=4, passes=2, only_busy=True) == [25, 40, 9, 9]
    with pytest.raises(RuntimeError, match="no kernel ran once in each"):
        probes.periods(launches, layers=5, passes=2)


def test_a_passs_time_counts_an_overlap_once_and_a_gap_never():
    assert probes.busy_time({"long": [(10, 20), (100, 5)], "short": [(12, 3), (25, 10)]}) == 30


def test_logprobs_are_compared_until_the_tokens_part():
    ours = {"decode": [[(1, -1.0), (2, -2.5), (3, -9.0), (4, -9.0)]]}
    theirs = {"decode": [[(1, -1.25), (2, -2.0), (7, -1.0), (4, -1.0)]]}
    found = results.distance(ours, theirs)
    assert found == {"decode": 0.375}
    assert results.agrees(found, control=2.0)
    assert not results.agrees(found, control=1.0)


@pytest.mark.parametrize("ours", [[(1, math.nan), (2, -1.0), (3, -1.0)], [(9, -1.0), (2, -1.0), (3, -1.0)]])
def test_a_nan_or_no_shared_token_disagrees(ours):
    theirs = [(1, -1.0), (2, -1.0), (3, -1.0)]
    assert not results.agrees(results.distance({"decode": [ours]}, {"decode": [theirs]}), control=1.0)


def test_a_time_is_the_median_of_the_rounds():
    assert results.summary([[1, 2, 9], [3, 4, 5], [7, 8, 9]]) == {"us": 4, "min_us": 2, "max_us": 8}


def test_an_engine_gets_its_variables_reports_errors_and_can_be_stopped(tmp_path):
    engine = Engine(tmp_path / "log", {"CHORD_DISABLE": "1"})
    assert engine.submit(os.getenv, "CHORD_DISABLE").result(120) == "1"
    engine.submit(os.write, 2, b"to the log").result(120)
    with pytest.raises(EngineFailure, match="sqrt raised ValueError"):
        engine.submit(math.sqrt, -1).result(120)
    endless = engine.submit(time.sleep, 1e6)
    while not endless.running():
        time.sleep(0.01)
    engine.close()
    assert not concurrent.futures.wait([endless], timeout=60).not_done
    assert (tmp_path / "log").read_text().endswith("to the log")


@pytest.mark.parametrize(
    "arguments",
    [
        "--layers 1",
        "--backends chord",
        "--backends chord chord",
        "--json no/such/x",
        "--model gpt-oss --share ep8",
        "--model ./no/such/folder",
        "--tp 0",
        "--ep",
        "--share ep8 --tp 2",
        "--text README.md",
        "--weights awq --model .",
        "--text no-such-file --model org/name",
        "--tokens 1 --model .",
        "--engine-arguments []",
        "--lora no/such/folder",
        "--lora --model org/name",
    ],
)
def test_bad_options_stop_it_before_any_work(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        command.main(arguments.split())
    assert f"error: {arguments.split()[0]}" in capsys.readouterr().err


def test_a_checkpoint_is_compared_with_vllms_own_choice_on_real_text():
    options = command._parse(["--model", "org/name"])
    assert options.backends == ["default", "chord"]
    assert len(options.text.split()) > options.tokens > 30_000


def test_an_adapter_is_compared_with_marlin_at_a_rank_that_holds_it(tmp_path, capsys):
    config = tmp_path / "adapter_config.json"
    config.write_text('{"r": 48}', "utf-8-sig")
    options = command._parse(["--lora", str(tmp_path)])
    assert (options.backends, options.most_rank) == (["marlin", "chord"], 64)
    config.write_text('{"r": Infinity}')
    with pytest.raises(SystemExit, match="2"):
        command._parse(["--lora", str(tmp_path)])
    assert "is no PEFT adapter" in capsys.readouterr().err


def test_a_backend_is_as_good_as_its_worst_rank():
    right, wrong = ({"prefill": [[(1, -1.0), (2, value), (3, -1.0)] * 100]} for value in (-1.0, -1.1))
    assert results.judged([right, right], right, control=1.0) == {
        "logprob": {"prefill": 0.0},
        "perplexity": pytest.approx(math.e),
        "agrees": True,
    }
    verdict = results.judged([right, wrong], right, control=1.0)
    assert verdict["logprob"] == {"prefill": 0.0}  # the median hides it
    assert not verdict["agrees"]
    noisy = {"prefill": [[(1, -1.0), (2, -1.0), (3, -1.0)] * 99 + [(1, -3.0), (2, -3.0), (3, -1.0)]]}
    assert results.judged([noisy], right, control=1.0)["agrees"]
    broken = {"prefill": [[(1, -1.0), (2, math.nan), (3, -1.0)] * 100]}
    assert not results.judged([right, broken], right, control=1.0)["agrees"]


@pytest.mark.parametrize(("gpus", "places"), [(1, "00"), (2, "01")])
def test_ranks_share_a_gpu_only_if_they_must_and_one_failure_ends_the_wait(gpus, places, tmp_path):
    ranks = Ranks(tmp_path / "engine.log", {}, Sharding(tp=2, gpus=gpus))
    try:
        assert ranks.submit(os.getenv, "LOCAL_RANK")(120) == list(places)
        assert len(set(ranks.submit(os.getenv, "NCCL_HOSTID")(120))) == 3 - gpus
        step = "import os, time; time.sleep(1e6 / (1 - int(os.environ['RANK'])))"
        with pytest.raises(EngineFailure, match=r"ZeroDivisionError.*engine\.1\.log"):
            ranks.submit(exec, step)(600)
    finally:
        ranks.close()


def test_a_test_of_the_engine_fails_for_want_of_vllm_where_a_gpu_is_required(pytester, monkeypatch):
    pytester.makeconftest(Path(__file__).with_name("conftest.py").read_text())
    pytester.makepyfile("import pytest\n@pytest.mark.engine\ndef test_it(): pass")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    for required, outcome in (("0", "skipped"), ("1", "errors")):
        monkeypatch.setenv("CHORD_REQUIRE_GPU", required)
        pytester.runpytest_inprocess().assert_outcomes(**{outcome: 1})


def test_a_format_that_the_build_lacks_stops_it_before_any_work(monkeypatch, capsys):
    def refuse(weights, **_):
        raise ValueError(f"this build of chord leaves out {weights}")

    monkeypatch.setattr(_native, "check_model", refuse)
    with pytest.raises(SystemExit, match="2"):
        command.main(["--weights", "nvfp4"])
    assert "--weights: this build of chord leaves out nvfp4" in capsys.readouterr().err


def test_without_a_gpu_it_says_so(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert command.main([]) == 3
    assert "needs an installed vLLM and a GPU" in capsys.readouterr().err


@pytest.mark.parametrize(("control", "verdict"), [(0.0, "UNKNOWN"), (1.0, "DISAGREES")])
def test_a_control_that_does_not_move_blames_no_backend(control, verdict, monkeypatch, capsys):
    backend = {"experts": [], "logprob": {"prefill": 0.5}, "perplexity": 9.0, "agrees": False, "layer": {}}
    report = dict.fromkeys(("share", "weights", "gpu", "vllm", "chord"), "")
    report |= {"tp": 1, "dp": 1, "ep": False, "shared_gpu": False, "tokens": 1}
    report |= {"control": control, "backends": {"marlin": backend}}
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(command.metadata, "distributions", lambda name: [name])
    monkeypatch.setattr(command, "compare", lambda options: report)
    assert command.main([]) == 1
    printed = capsys.readouterr()
    assert verdict in printed.out
    assert ("gave no measure" in printed.err) == (control == 0)


def test_the_control_zeroes_weights_that_have_two_names(monkeypatch):
    experts = torch.nn.Module()
    for name in ("w13_qweight", "w2_qweight", "w2_scales"):
        setattr(experts, name, torch.nn.Parameter(torch.ones(2)))
    experts.w2_weight = experts.w2_qweight
    monkeypatch.setattr(probes, "model", lambda: torch.nn.Sequential(experts))
    probes.zero_experts()
    assert [name for name, parameter in experts.named_parameters() if parameter.any()] == ["w13_qweight"]
