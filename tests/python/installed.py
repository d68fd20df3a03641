"""What the installed build of chord can run."""

import pytest

from chord_kernels import _native


def has_general_kernels(weights):
    try:
        _native.check_model(weights, bias=True)
    except ValueError:
        return False
    return True


def skip_unless_served(weights):
    try:
        _native.check_model(weights)
    except ValueError as error:
        pytest.skip(str(error))
