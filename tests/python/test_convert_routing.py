"""The engines' exports, through the converter and into the program."""

import base64
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from chord_kernels import convert_routing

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
    program = Path(sys.executable).with_name("chord")
    command = [program, "tune", "--profile", "h200_ep8", "--routing", "trace.npy", "--dry-run"]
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
