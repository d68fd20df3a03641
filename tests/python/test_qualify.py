"""`chord qualify` on a GPU, as itself and within another card's limits."""

import json
import shlex

import pytest

from program import chord

pytestmark = pytest.mark.gpu

PROFILE = """
card: any
arch: sm90
model: {experts: 16, top_k: 4, hidden_size: 1024, expert_width: 256}
layouts: [indexed, layer]
tokens: [2, 1024]
block: {shared_width: 256}
"""


@pytest.mark.parametrize("simulate", ["", "sm120:48"])
def test_it_resumes_and_ends_with_a_table_that_verifies_and_merges(simulate, tmp_path, monkeypatch):
    monkeypatch.setenv("CHORD_SIMULATE", simulate)
    (profile := tmp_path / "small.yaml").write_text(PROFILE)
    tables = tmp_path / "the owner's tables"
    command = "qualify", "--profile", profile, "--tables", tables, "--python", tmp_path / "no-python"
    assert "no verdict" in chord(*command, "--budget=1s")

    output = chord(*command)
    assert "No peer ran" in output
    (export,) = [line for line in output.splitlines() if line.startswith("export")]
    assert shlex.split(export) == ["export", f"CHORD_TABLES={tables}"]
    assert "warning" not in chord("verify", "--tables", tables)

    (report,) = tables.glob("reports/*.json")
    table = json.loads(report.read_text())["arch"] + ".json"
    assert table == "sm120.json" or not simulate
    chord("merge", report, "--tables", tmp_path / "merged")
    assert (tmp_path / "merged" / table).read_text() == (tables / table).read_text()
