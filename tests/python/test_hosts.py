"""Serving engines drive chord, beside the real Humming and without it. Each pair needs a fresh process."""

import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest


def require(distribution):
    try:
        metadata.version(distribution)
    except metadata.PackageNotFoundError:
        pytest.skip(f"{distribution} is not installed")


@pytest.mark.parametrize("humming", ["real", "stand-in"])
@pytest.mark.parametrize("host", ["vllm", "sglang"])
def test_host(host, humming, capsys):
    require(host)
    if humming == "real":
        require("humming-kernels")
    cases = Path(__file__).with_name("hosts") / f"{host}_cases.py"
    with capsys.disabled():  # shows which of its cases were skipped
        command = [sys.executable, "-m", "pytest", "-q", cases]
        assert subprocess.run(command, env={**os.environ, "CHORD_TEST_HUMMING": humming}).returncode == 0
