"""Routing logs as people save them, through the converter and into the program."""

import io
import json
import os
import stat
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from chord_kernels import convert_routing
from program import TESTS, chord

TRACES = TESTS / "traces"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def convert(monkeypatch):
    def run(*inputs, output="trace.npy"):
        monkeypatch.setattr(sys, "argv", ["chord-convert-routing", *map(str, inputs), "-o", output])
        convert_routing.main()
        return output

    return run


def written(text, name="log.csv"):
    Path(name).write_text(text)
    return name


def described(trace, **keywords):
    """For a model with 16 experts and a top_k of 2."""
    model = TESTS / "configs" / "compressed_zero_points"
    return chord("tune", "--dry-run", "--tokens=1", "--model", model, "--routing", trace, **keywords)


@pytest.mark.parametrize("total", ["", "Total,,,4028\n", ",,,4028\n", "1,0,all,2014\n"])
def test_a_column_of_counts(total, convert):
    text = described(convert(written((TRACES / "with_counts.csv").read_text() + total)))
    assert (
        "4028 routes, from 2 steps and 1 MoE layers. In the mean layer, the 4 busiest experts take 99.4%"
        in text
    )


def test_counts_need_not_name_every_expert(convert):
    first = written("layer,expert,count\n0,1,30\n", "first.csv")
    assert "40 routes, from 2 steps" in described(convert(first, written("layer,expert,count\n0,5,10\n")))


@pytest.mark.parametrize("routes", [32, 30, 28])
def test_a_steps_routes_are_ids_however_many_they_are(routes, convert):
    header, *rows = (TRACES / "routes_equal_experts.csv").read_text().splitlines(keepends=True)
    cut = (32 - routes) // 2
    trace = convert(written("".join([header, *rows[cut : 32 - cut]])))
    for text in described(trace), described(convert(trace, output="again.npy")):
        assert f"{routes} routes, from 2 steps" in text
        assert "busiest experts take 100.0%" in text


def test_a_tokens_ids_of_another_model_are_not_counts(convert):
    rows = "".join(f"0,{expert}\n" for expert in range(16))
    assert "top_k axis has 16 items" in described(convert(written(f"token,expert\n{rows}")), status=2)


def test_an_unknown_column_of_whole_numbers_is_not_passed_over(convert, capsys):
    with pytest.raises(SystemExit, match="2"):
        convert(written("step,expert,routed\n0,0,900\n0,1,3\n"))
    assert "'routed' may count routes" in capsys.readouterr().err


def test_a_line_for_each_token(convert):
    lines = (TRACES / "row_per_token.jsonl").read_text()
    ids = [json.loads(line)["topk_ids"] for line in lines.splitlines()]
    assert np.load(convert(TRACES / "row_per_token.jsonl"))[:, 0].tolist() == ids
    later = '{"layer": 7, "topk_ids": [[1, 2], [3, 4]], "topk_weights": [0.5, 0.5]}\r\n'
    log = written('\ufeff{"type": "meta", "experts": 16}\r\n\r\n' + lines + later, "log.jsonl")
    for trace in log, convert(log):
        assert "44 routes, from 20 tokens and 2 MoE layers" in described(trace)


def test_a_repeated_warm_up_row_makes_no_skew():
    rows = json.loads((TRACES / "warm_up_rows.json").read_text())
    text = described(TRACES / "warm_up_rows.json")
    assert "notice: 399 repeated rows were dropped" in text
    assert (
        text.split("notice")[0]
        == described(written(json.dumps(rows[399:]), "clean.json")).split("Its axes")[0]
    )


def test_hot_experts_are_no_warm_up():
    is_hot = np.random.default_rng(0).random((20_000, 1)) < 0.85
    np.save("hot.npy", np.where(is_hot, [3, 9], [1, 2]))
    assert "40000 routes" in described("hot.npy")


def test_the_converter_writes_into_a_pipe(convert):
    os.mkfifo("pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(Path("pipe").read_bytes()), daemon=True)
    reader.start()
    convert(TRACES / "routes_equal_experts.csv", output="pipe")
    assert stat.S_ISFIFO(os.stat("pipe").st_mode)
    reader.join(10)
    assert np.load(io.BytesIO(received[0])).shape == (2, 1, 16)
