"""The pytest plugin of the SGLang cases. It loads chord as SGLang does, through its entry point."""

import logging
from unittest import mock

import pytest

from chord_kernels.serving import report
from hosts import environment


@pytest.fixture(scope="session", autouse=True)
def sglang():
    environment.install()
    with mock.patch("torch.cuda.is_available", return_value=False):  # or it imports its compiled libraries
        import sglang.srt.layers.quantization.humming  # noqa: F401
        from sglang.srt import batch_invariant_ops  # noqa: F401
        from sglang.srt.layers.moe.moe_runner import humming  # noqa: F401
        from sglang.srt.plugins import load_plugins

        load_plugins()


@pytest.fixture
def log(caplog):
    """Gives chord's lines so far."""
    report._say_once.cache_clear()
    caplog.set_level(logging.INFO)
    return lambda: [record.getMessage() for record in caplog.records if "chord" in record.name]
