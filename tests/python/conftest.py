import dataclasses
import os

import pytest
import torch

from chord_kernels import _native
from each_format import FORMATS
from installed import skip_unless_served


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "gpu: needs a GPU. Without one it is skipped, unless CHORD_REQUIRE_GPU=1"
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        if os.environ.get("CHORD_REQUIRE_GPU") == "1":
            pytest.fail("CHORD_REQUIRE_GPU is set, but there is no GPU")
        pytest.skip("no GPU")


@pytest.fixture(scope="module", params=FORMATS, ids=lambda format: format.name)
def format(request):
    model = dataclasses.asdict(request.param)
    skip_unless_served(**model)
    if _native.check_model(**model) != request.param.name:
        pytest.skip("this build leaves the format out, and repeats the scales")
    return request.param
