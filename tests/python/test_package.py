"""What the installed package does without a GPU."""

import json
import os
import subprocess
import sys
from importlib import metadata

import pytest
import torch
from torch._subclasses import FakeTensorMode

import chord
import chord_kernels
from chord_kernels import _native
from program import PROGRAM


def test_both_names_give_one_api_of_the_librarys_version():
    from chord.operator import pack_w4a16_grouped

    assert chord.indexed is chord_kernels.indexed
    assert pack_w4a16_grouped is chord_kernels.pack_w4a16_grouped
    assert chord.__version__ == metadata.version("chord-kernels")


def test_no_file_of_the_real_humming_is_touched():
    assert not [file for file in metadata.files("chord-kernels") if file.parts[0] == "humming"]


def test_the_program_replays_its_own_measurements(tmp_path):
    subprocess.run([PROGRAM, "tune", "--profile", "h200_tp8", "--replay"], cwd=tmp_path, check=True)
    assert json.loads((tmp_path / "tables/sm90.json").read_text())["entries"]


@pytest.mark.parametrize(("disable", "found"), [("", "standin"), ("0", "standin"), ("1", "None")])
def test_the_stand_in_is_found_only_after_everything_else(disable, found, tmp_path):
    def origin(*path):
        script = (
            "import importlib.util, sys; sys.path = sys.argv[1:]; print(importlib.util.find_spec('humming'))"
        )
        environment = {**os.environ, "CHORD_DISABLE": disable}
        return subprocess.check_output([sys.executable, "-c", script, *path], env=environment, text=True)

    (tmp_path / "humming.py").touch()
    assert found in origin()
    assert str(tmp_path / "humming.py") in origin(tmp_path)


def test_the_block_size_follows_the_routes():
    weight = chord.PackedWeight(torch.zeros(48, 1), 8, 32, format="int4")
    assert [chord.indexed_block_m(weight, tokens, 8) for tokens in (8, 4096)] == [16, 64]


def test_the_kernels_are_installed_once():
    binaries = [file.locate() for file in metadata.files("chord-kernels") if file.suffix in ("", ".so")]
    assert [path.name for path in binaries if b"moe_gemm" in path.read_bytes()] == ["libchord_core.so"]


def test_with_no_usable_gpu_the_library_says_so():
    script = "from chord_kernels import _native; _native.describe_device()"
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert "UnsupportedDevice: no usable GPU" in result.stderr


def test_fake_tensors_get_shapes_and_no_launch():
    with FakeTensorMode():
        ints = torch.empty(4, dtype=torch.int32, device="cuda")
        words = ints.new_empty(4, 264, 8)
        weight = chord.pack_w4a16(words, words.new_empty(4, 264, 2, dtype=torch.bfloat16), packed=True)
        x = words.new_empty(12, 64, dtype=torch.bfloat16)
        assert weight.data.numel() == _native.packed_bytes(4, 264, 64)
        assert chord.indexed(x, weight, ints, ints, ints.new_empty(1), 8).shape == (96, 264)
        assert chord.contiguous(x, weight, offsets=ints.new_empty(5)).shape == (12, 264)
        assert chord.masked(x, weight, ints, 1).shape == (12, 264)
        w13 = chord.PackedWeight(weight.data, 128, 64, gated=True, format="int4")
        assert chord.masked(x, w13, ints, 1).shape == (12, 64)
        ids = ints.new_empty(12, 2)
        weights = ids.new_empty(12, 2, dtype=torch.float32)
        assert chord.moe(
            x, w13, chord.PackedWeight(weight.data, 64, 64, format="int4"), ids, weights
        ).shape == (12, 64)
