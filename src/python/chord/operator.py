"""The same API as chord_kernels.operator."""

from chord_kernels.operator import *  # noqa: F403
