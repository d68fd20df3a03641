import dataclasses
from importlib.util import find_spec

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
