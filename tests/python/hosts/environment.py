"""Sets up a test process: which `humming` it sees, and on which device."""

import os
import sys

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
REAL_HUMMING = os.environ["CHORD_TEST_HUMMING"] == "real"


def install():
    import _chord_standin

    if not REAL_HUMMING:
        sys.meta_path.insert(0, _chord_standin.StandInFinder)
    import humming

    assert ("standin" in humming.__file__) != REAL_HUMMING
    if DEVICE == "cuda":
        return
    from hosts import no_gpu

    no_gpu.install()
    if REAL_HUMMING:  # its schemas ask for the GPU
        import humming.schema.humming as schemas

        schemas.current_device = type("Hopper", (), {"sm_version": 90, "is_ppu": False})
