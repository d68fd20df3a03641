"""What the installed build of chord can run. The arguments are those of `_native.check_model`."""

import pytest

from chord_kernels import _native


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
