"""The worked example of docs/serving.md: a trained model is served, tuned on its traffic and served again."""

import json
import math
import os
import statistics
import subprocess
import sys
from pathlib import Path
from pydoc_data import topics

import pytest
import yaml

from servers import vllm_serve

pytestmark = [pytest.mark.gpu, pytest.mark.engine]

SIZES = ["--max-num-seqs", "8", "--max-num-batched-tokens", "2048"]


def scored(server, passages):
    answers = server.post("/v1/completions", prompt=passages, max_tokens=1, prompt_logprobs=0)["choices"]
    return [
        table[str(token)]["logprob"]
        for passage, answer in zip(passages, answers, strict=True)
        for token, table in zip(passage[1:], answer["prompt_logprobs"][1:], strict=True)
    ]


def test_granite_is_served_tuned_on_its_own_routing_and_served_again(granite, tmp_path):
    profile, responses, trace, tables = (tmp_path / name for name in ("p.yaml", "r.jsonl", "t.npy", "tables"))
    recording = [*SIZES, "--enable-return-routed-experts"]
    with (
        vllm_serve(granite, tmp_path / "first.log", *recording, CHORD_WRITE_PROFILE=profile) as first,
        vllm_serve(granite, tmp_path / "default.log", *SIZES, "--enforce-eager", CHORD_DISABLE=1) as default,
    ):
        first.wait()
        tokens = first.post("/tokenize", prompt="\n".join(topics.topics.values())[:200_000])["tokens"]
        passages = [tokens[start : start + 1024] for start in range(0, 40 * 1024, 1024)]
        passages, traffic = passages[:32], passages[32:]
        answers = (first.post("/v1/completions", prompt=prompt, max_tokens=32) for prompt in traffic)
        responses.write_text("".join(json.dumps(answer) + "\n" for answer in answers))
        default.wait()
        wanted = scored(default, passages)
    assert "chord took 24 of 24 MoE layers" in first.log.read_text()
    assert "chord took" not in default.log.read_text()
    written = yaml.safe_load(profile.read_text())
    assert written["model"].items() >= {"experts": 32, "hidden_size": 1024, "expert_width": 512}.items()
    assert {1, 8} <= set(written["capture_sizes"])

    programs = Path(sys.executable).parent
    path = {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    for command in (
        ["chord-convert-routing", responses, "-o", trace],
        ["chord", "tune", "--profile", profile, "--routing", trace, "--tables", tables],
    ):
        subprocess.run(command, check=True, env=os.environ | path)

    with vllm_serve(granite, tmp_path / "tuned.log", *SIZES, CHORD_TABLES=tables, CHORD_REQUIRE=1) as tuned:
        tuned.wait()
        found = scored(tuned, passages)
    assert f"from {tables}/sm90.json" in tuned.log.read_text()
    ours, theirs = (math.exp(-statistics.fmean(logprobs)) for logprobs in (found, wanted))
    print(f"Perplexity over {len(found)} tokens: {ours:.4f} with chord, {theirs:.4f} without")
    assert len(found) > 30_000
    assert ours == pytest.approx(theirs, rel=0.001)
