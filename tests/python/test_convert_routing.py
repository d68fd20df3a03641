"""The engines' exports, through the converter and into the program."""

import base64
import contextlib
import io
import json
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from chord_kernels import convert_routing
from program import PROGRAM

IDS = np.random.default_rng(0).integers(384, size=(20, 3, 8))
IDS[:, 0] = 0  # a dense layer


def vllm_response(ids):
    np.save(buffer := io.BytesIO(), ids.astype(np.uint16))
    return {"choices": [{"text": "é", "routed_experts": base64.b64encode(buffer.getvalue()).decode()}]}


def sglang_response(ids):
    return {"meta_info": {"routed_experts": base64.b64encode(ids.astype("<i4").tobytes()).decode()}}


@pytest.fixture
def convert(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["chord-convert-routing", *arguments, "-o", "trace.npy"])
        convert_routing.main()
        return np.load("trace.npy")

    return run


def described():
    command = [PROGRAM, "tune", "--profile", "h200_ep8", "--routing", "trace.npy", "--dry-run"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_vllm_responses_as_json_lines(encoding, convert):
    lines = [json.dumps(vllm_response(part), ensure_ascii=False) + "\r\n" for part in (IDS[:7], IDS[7:])]
    Path("responses.jsonl").write_bytes("".join(lines).encode(encoding))
    assert np.array_equal(convert("responses.jsonl"), IDS)
    assert "320 routes, from 20 tokens and 2 MoE layers" in described()


def test_sglang_responses_need_their_shape(convert, capsys):
    Path("responses.json").write_text(json.dumps([sglang_response(IDS)], indent=2))
    with pytest.raises(SystemExit, match="2"):
        convert("responses.json")
    assert "responses.json: SGLang's ids carry no shape" in capsys.readouterr().err
    assert not Path("trace.npy").exists()
    assert np.array_equal(convert("responses.json", "--layers", "3", "--top-k", "8"), IDS)


def test_sglangs_recorder_keeps_its_steps_apart(convert):
    counts = torch.zeros(5, 2, 384, dtype=torch.int32)
    counts[:2, 1, :4] = 10
    torch.save({"rank": 0, "logical_count": counts}, "record.pt")
    assert np.array_equal(convert("record.pt"), counts)
    assert (
        "80 routes, from 5 steps and 1 MoE layers. In the mean layer, the 4 busiest experts take 100.0%"
        in described()
    )


def test_a_response_without_routing_names_the_flag(convert, capsys):
    Path("response.json").write_text('{"choices": [{"routed_experts": null}]}')
    with pytest.raises(SystemExit, match="2"):
        convert("response.json")
    assert "--enable-return-routed-experts" in capsys.readouterr().err


def test_numpy_archives(convert, capsys):
    np.savez_compressed("one.npz", ids=IDS)
    assert np.array_equal(convert("one.npz"), IDS)
    np.savez("two.npz", ids=IDS, weights=IDS / 2)
    with pytest.raises(SystemExit, match="2"):
        convert("two.npz")
    assert "['ids', 'weights']: choose one with --key" in capsys.readouterr().err
    assert np.array_equal(convert("two.npz", "--key", "ids"), IDS)


@pytest.mark.parametrize("name", ["broken.pt", "broken.npz"])
@pytest.mark.parametrize("content", [b"", b"hello\n", b"PK\x03\x04 cut short", b"\x80\x02}q\x00(X"])
def test_a_broken_file_is_named(name, content, convert, capsys):
    Path(name).write_bytes(content)
    with pytest.raises(SystemExit, match="2"):
        convert(name)
    assert f"{name}: " in capsys.readouterr().err


def test_a_full_disk_leaves_the_old_output_whole(convert):
    Path("response.json").write_text(json.dumps(vllm_response(IDS)))
    Path("trace.npy").write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, limits[1]))
    try:
        with contextlib.redirect_stderr(io.StringIO()), pytest.raises(SystemExit, match="2"):
            convert("response.json")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert Path("trace.npy").read_text() == "old"
    assert {path.name for path in Path().iterdir()} == {"response.json", "trace.npy"}


@pytest.mark.parametrize(
    ("header", "row", "encoding"),
    [
        ("step,layer,slot,expert\n", "{0},{1},{2},{3}\n", "utf-8"),
        ("My routes\r\n\r\nExpert ID;Weight;Layer;Token\r\n", '"{3}";0,5;{1};{0}\r\n', "utf-8-sig"),
        ("token\tlayer\texpert\r", "{0}\t{1}.0\t {3}\r", "utf-16"),
    ],
)
def test_csv_is_read_by_its_header(header, row, encoding, convert):
    rows = (row.format(*place, expert) for place, expert in np.ndenumerate(IDS))
    Path("routes.csv").write_bytes((header + "".join(rows)).encode(encoding))
    assert np.array_equal(convert("routes.csv"), IDS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2,3\n4,5,6\n", "nor CSV with a header such as"),
        ("layer,expert\n0,1\n", "no step or token column"),
        ("step,expert\n0,1\n0,1.5\n", "line 3 lacks a whole number"),
        ("step,expert\n0,1\nn/a,2\n", "line 3 lacks a whole number"),
        ("token,expert\n0,1\n,2\n", "line 3 lacks a whole number"),
        ("expert;count\n0;1.000\n", "thousands separator"),
        ("step,slot,expert\n0,0,1\n0.0,0,2\n", "line 3 repeats slot 0"),
        ("step,slot,expert\n0,0,1\n0,0,2\n", "line 3 repeats slot 0"),
    ],
)
def test_bad_csv_names_its_cause(text, cause, convert, capsys):
    Path("routes.csv").write_text(text)
    with pytest.raises(SystemExit, match="2"):
        convert("routes.csv")
    assert cause in capsys.readouterr().err
