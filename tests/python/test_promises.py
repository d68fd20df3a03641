"""What was written against a release still works. docs/compatibility.md has the policy."""

import inspect
import json
import os
import pkgutil
import runpy
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
import torch

RELEASES = sorted(path.parent for path in Path(__file__).parents[1].glob("promises/*/python.json"))
CHANGED = {"chord_kernels:PackedWeight"}  # CHANGELOG.md has the upgrade steps

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def recorded(release, part):
    return json.loads((release / "python.json").read_text())[part]


@each_release
def test_every_call_of_the_release_binds_as_it_did(release):
    for name, old in recorded(release, "signatures").items():
        if name in CHANGED:
            continue
        signature = inspect.signature(pkgutil.resolve_name(name))
        positional, defaults = old["positional"], old["defaults"]
        assert signature.bind_partial(*positional).arguments == {key: key for key in positional}, name
        signature.bind(**dict.fromkeys(positional + old["keywords"]))
        signature.bind(**dict.fromkeys(key for key in positional + old["keywords"] if key not in defaults))
        assert {key: signature.parameters[key].default for key in defaults} == defaults, name


@each_release
def test_its_other_names_and_its_entry_points_remain(release):
    for name in recorded(release, "attributes"):
        pkgutil.resolve_name(name)
    points = {(point.group, point.name) for point in metadata.distribution("chord-kernels").entry_points}
    assert points >= set(map(tuple, recorded(release, "entry_points")))


@pytest.mark.gpu
@each_release
def test_its_example_gives_the_right_result(release):
    names = runpy.run_path(release / "example.py")
    weights = ((names["codes"].float() - 8) * names["scale"].repeat_interleave(32, 2)).bfloat16().float()
    x = names["x"].float()
    wanted = torch.cat([x[:3] @ weights[0].T, x[3:] @ weights[1].T])
    torch.testing.assert_close(names["out"].float(), wanted, rtol=2**-7, atol=0.1)


@pytest.mark.gpu
@each_release
def test_its_tables_serve_groups_of_64_and_128(release):
    variables = os.environ | {"CHORD_TABLES": str(release / "stored/tables")}
    subprocess.run([sys.executable, release.with_name("wide_groups.py")], env=variables, check=True)
