"""The pytest plugin of the SGLang cases. It loads chord as SGLang does, through its entry point."""

import logging
from unittest import mock

import pytest
import torch

from chord_kernels.serving import report
from hosts import environment, network


@pytest.fixture(scope="session", autouse=True)
def sglang():
    environment.install()
    network.install()
    torch.library.impl("aten::mm.dtype", "CPU", lambda a, b, out_dtype: a.to(out_dtype) @ b.to(out_dtype))
    with mock.patch("torch.cuda.is_available", return_value=False):  # or it imports its compiled libraries
        from sglang.srt.plugins import load_plugins

        load_plugins()


@pytest.fixture
def log(caplog):
    """Gives chord's lines so far."""
    report.say_once.cache_clear()
    caplog.set_level(logging.INFO)
    return lambda: [record.getMessage() for record in caplog.records if "chord" in record.name]
