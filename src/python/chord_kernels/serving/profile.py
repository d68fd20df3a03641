"""CHORD_WRITE_PROFILE: a profile of what the server runs, for `chord tune --profile`."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
import yaml

from chord_kernels import _native
from chord_kernels.serving import report
from chord_kernels.serving.projection import Projection

_VARIABLE = "CHORD_WRITE_PROFILE"
_SIZES = sorted([2**n for n in range(21)] + [3 * 2**n for n in range(8, 19)])  # denser in prefill


@dataclass
class Profile:
    path: Path
    keys: dict[str, Any]
    captured: set[int] = field(default_factory=set)
    block: dict[str, Any] = field(default_factory=dict)

    def saw(self, tokens: int, rows: torch.Tensor) -> None:
        """Only the capture tells its sizes: an engine changes them for speculative decoding."""
        if rows.is_cuda and torch.cuda.is_current_stream_capturing() and tokens not in {0, *self.captured}:
            self.captured.add(tokens)
            self.write()

    def saw_block(self, shared_width: int, has_router: bool) -> None:
        if not self.block:
            self.block = {"block": {"shared_width": shared_width, "router": has_router}}
            self.write()

    def write(self) -> None:
        """Every rank writes the same, so each replaces the file whole."""
        keys = self.keys | self.block | ({"capture_sizes": sorted(self.captured)} if self.captured else {})
        partial = self.path.with_name(f"{self.path.name}.{os.urandom(6).hex()}")
        try:
            partial.write_text(yaml.safe_dump(keys, sort_keys=False, default_flow_style=None))
            partial.replace(self.path)
        except OSError as error:
            partial.unlink(missing_ok=True)
            raise ValueError(f"{_VARIABLE}: cannot write {self.path}: {error.strerror}") from error


_profiles: list[Profile] = []


def profile_of(
    projections: Sequence[Projection], layouts: list[str], top_k: int, ep: int, tp: int, most_tokens: int
) -> Profile | None:
    """Layers that are alike share one. A second kind, such as a draft model's, gets FILE-2, and so on."""
    if not (name := os.environ.get(_VARIABLE)):
        return None
    (gate_up, down), (card, arch) = projections, _native.describe_device()
    checkpoint = down.checkpoint
    model: dict[str, Any] = {
        "experts": down.experts * ep,
        "top_k": top_k,
        "hidden_size": down.n,
        "expert_width": down.k * tp,
    }
    model["weights"] = checkpoint.format + ("-zeros" if checkpoint.zeros else "")
    model |= {"group_size": checkpoint.group} if checkpoint.group else {}
    model |= {"activations": checkpoint.activations, "activation": _call_of(gate_up.activation)}
    tokens = [size for size in _SIZES if size < most_tokens] + [most_tokens]
    keys = dict(card=card, arch=arch, model=model, ep=ep, tp=tp, layouts=layouts, tokens=tokens)
    for profile in _profiles:
        if profile.keys == keys:
            return profile
    path = Path(name).resolve()
    profile = Profile(path.with_stem(f"{path.stem}-{len(_profiles) + 1}") if _profiles else path, keys)
    profile.write()
    _profiles.append(profile)
    report.say_once(f"chord writes the profile of these layers to {profile.path}")
    return profile


def _call_of(activation: Any) -> str:
    """As Python spells it."""
    fields = asdict(activation)
    name = fields.pop("name")
    first = "gate_limit" if name == "situ" else "limit"
    arguments = [f"{first if key == 'limit' else key}={value}" for key, value in fields.items() if value]
    return f"{name}({', '.join(arguments)})" if arguments else str(name)
