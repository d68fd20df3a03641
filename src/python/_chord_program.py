"""Starts the `chord` program. It stands outside the package, whose import would load PyTorch."""

import os
import signal
import sys


def main() -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "chord_kernels", "bin", "chord"), sys.argv)
