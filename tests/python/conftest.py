import dataclasses
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from chord_kernels import _native
from each_format import FORMATS
from installed import lacking, skip_unless_served


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "gpu: needs a GPU. Without one it is skipped, unless CHORD_REQUIRE_GPU=1"
    )
    config.addinivalue_line("markers", "engine: needs the whole of vLLM, under the same rule")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        lacking("there is no GPU")
    if item.get_closest_marker("engine") and not all(map(find_spec, ("vllm", "uvicorn", "mistral_common"))):
        lacking("vLLM is not installed with its dependencies")


@pytest.fixture(scope="module", params=FORMATS, ids=lambda format: format.name)
def format(request):
    model = dataclasses.asdict(request.param)
    skip_unless_served(**model)
    if _native.check_model(**model) != request.param.name:
        pytest.skip("this build leaves the format out, and repeats the scales")
    return request.param


@pytest.fixture(scope="session")
def granite(tmp_path_factory):
    """A trained MoE in INT4. It is downloaded, unless CHORD_TEST_GRANITE names what round-to-int4 wrote."""
    if folder := os.environ.get("CHORD_TEST_GRANITE"):
        return folder
    script, folder = Path(__file__).parents[2] / "scripts/round-to-int4", tmp_path_factory.mktemp("granite")
    name = "ibm-granite/granite-3.1-1b-a400m-instruct"
    subprocess.run([sys.executable, script, name, folder / "int4"], check=True)
    return folder / "int4"
