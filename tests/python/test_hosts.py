"""Serving engines drive chord, beside the real Humming and without it. Each pair needs a fresh process."""

import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

from installed import lacking


def require(distribution):
    try:
        metadata.version(distribution)
    except metadata.PackageNotFoundError:
        lacking(f"{distribution} is not installed")


@pytest.mark.parametrize(("host", "humming"), [("vllm", "real"), ("vllm", "stand-in"), ("sglang", "real")])
def test_host(host, humming, capsys):
    require(host)
    if humming == "real":
        require("humming-kernels")
    folder = Path(__file__).with_name("hosts")
    command = [sys.executable, "-m", "pytest", "-q", *sorted(folder.glob(f"{host}_*cases.py"))]
    command += ["-p", f"hosts.{host}_fixtures"]
    path = os.pathsep.join([str(folder.parent), *filter(None, [os.environ.get("PYTHONPATH")])])
    with capsys.disabled():  # shows which of its cases were skipped
        variables = {**os.environ, "CHORD_TEST_HUMMING": humming, "PYTHONPATH": path}
        assert subprocess.run(command, env=variables).returncode == 0
