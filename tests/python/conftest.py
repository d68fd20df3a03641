import os

import pytest
import torch


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "gpu: needs a GPU. Without one it is skipped, unless CHORD_REQUIRE_GPU=1"
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        if os.environ.get("CHORD_REQUIRE_GPU") == "1":
            pytest.fail("CHORD_REQUIRE_GPU is set, but there is no GPU")
        pytest.skip("no GPU")
