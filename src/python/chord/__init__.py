"""The same API as chord_kernels."""

from chord_kernels import *  # noqa: F403
from chord_kernels import __all__ as __all__
from chord_kernels import __version__ as __version__
