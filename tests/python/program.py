"""Runs the installed `chord`."""

import subprocess
import sys
from pathlib import Path

PROGRAM = Path(sys.executable).with_name("chord")
TESTS = Path(__file__).parents[1]


def chord(*arguments, status=0, timeout=300):
    """Gives its standard output, then its standard error."""
    command = [PROGRAM, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=timeout)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr
