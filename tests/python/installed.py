"""What this machine has, and what its chord can run. `model` is as `_native.check_model` takes it."""

import os

import pytest

from chord_kernels import _native


def lacking(reason):
    """On a machine that is meant to run everything, a test that cannot run fails."""
    if os.environ.get("CHORD_REQUIRE_GPU") == "1":
        pytest.fail(f"CHORD_REQUIRE_GPU is set, but {reason}")
    pytest.skip(reason)


def refusal(weights="int4", **model):
    try:
        _native.check_model(weights, **model)
    except ValueError as error:
        return str(error)
    return None


def is_served(weights="int4", **model):
    return refusal(weights, **model) is None


def has_general_kernels(weights="int4", **model):
    return is_served(weights, **model, bias=True)


def skip_unless_served(weights="int4", **model):
    if reason := refusal(weights, **model):
        pytest.skip(reason)
