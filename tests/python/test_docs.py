"""The examples and links of the user docs."""

import base64
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from chord_kernels.engine_check import command as engine_check
from program import PROGRAM, TESTS

ROOT = TESTS.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
NO_GPU = 3


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(program):
    """In blocks, and in the tables of methods, where a command stands alone in a cell."""
    for page in PAGES:
        lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
        for line in lines + re.findall(r"\| `(chord\S* [^`]*--[^`]*)` \|", page.read_text()):
            if re.match(rf"(\w+=\S+ )*{program}( |$)", line):
                yield pytest.param(line, id=f"{page.stem}: {line.split('#')[0].strip()}")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.stem
)
def test_a_pages_python_runs_from_top_to_bottom(page):
    source = "\n".join(blocks(page, "python")) + "\nassert out.float().abs().sum().item() != 0\n"
    if not torch.cuda.is_available():
        source = "from hosts import no_gpu; no_gpu.install()\n" + source.replace('"cuda"', '"cpu"')
    subprocess.run([sys.executable, "-c", source], cwd=Path(__file__).parent, check=True)


@pytest.fixture
def home(tmp_path):
    """A folder with the files that the examples name."""
    ids = np.random.default_rng(0).random((40, 61, 384)).argsort()[..., :8].astype(np.int32)
    np.save(tmp_path / "trace.npy", ids)
    np.savez(tmp_path / "routes.npz", topk_ids=ids, weights=ids / 2)
    np.save(saved := io.BytesIO(), ids)
    response = {"choices": [{"routed_experts": base64.b64encode(saved.getvalue()).decode()}]}
    (tmp_path / "responses.jsonl").write_text(json.dumps(response))
    torch.save(
        {"logical_count": torch.ones(4, 61, 384).int()}, tmp_path / "expert_distribution_recorder_1.pt"
    )
    shutil.copy(TESTS / "traces/with_counts.csv", tmp_path / "routes.csv")
    (tmp_path / "granite.yaml").write_text(*blocks(ROOT / "docs/usage.md", "yaml"))
    shutil.copytree(ROOT / "docs/results/other-models", tmp_path / "docs/results/other-models")
    shutil.copytree(TESTS / "stored/7751561/tables", tmp_path / "chord-tables")
    for model in ("my-model", "granite-int4"):
        shutil.copytree(TESTS / "configs/Kimi-K2.5", tmp_path / model)
    (tmp_path / "my-prompts.txt").write_text("Some text. " * 1000)
    return tmp_path


def run_without_gpu(command, folder=None, **variables):
    variables |= {"CUDA_VISIBLE_DEVICES": "", "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"}
    return subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)


@pytest.mark.parametrize("line", [*commands("chord"), *commands("chord-convert-routing")])
def test_a_command_succeeds_or_stops_only_for_lack_of_a_gpu(line, home):
    result = run_without_gpu(["bash", "-c", line], home, HOME=str(home), MODEL="my-model")
    assert result.returncode in (0, NO_GPU), result.stderr


def results():
    """Those of chord's own commands."""
    folder = ROOT / "docs/results"
    files = (file for file in sorted(folder.rglob("*.json")) if "peer" not in json.loads(file.read_text()))
    return [str(file.relative_to(folder).with_suffix("")) for file in files]


@pytest.mark.parametrize("name", results())
def test_measuring_a_result_again_stops_only_for_lack_of_a_gpu(name):
    result = run_without_gpu([ROOT / "scripts/measure", name])
    assert result.returncode == NO_GPU, result.stderr


@pytest.mark.parametrize("line", list(commands("chord-check-vllm")))
def test_a_check_of_vllm_is_accepted(line, home, monkeypatch):
    monkeypatch.chdir(home)
    assert len(engine_check._parse(shlex.split(line, comments=True)[1:]).backends) > 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
