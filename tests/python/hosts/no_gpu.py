"""Puts PyTorch on the CPU in place of chord's launches, so that all up to their checks runs with no GPU."""

from typing import NamedTuple

import pytest
import torch

import reference
from chord_kernels import _launch, _native
from chord_kernels._formats import DTYPES, FORMATS


class Weight(NamedTuple):
    """`_launch.Weight`, with names."""

    data: torch.Tensor
    n: int
    k: int
    gated: bool
    format: str
    has_bias: bool
    activation: tuple

    @classmethod
    def of(cls, fields):
        return cls(*fields[:6], fields[6:] if any(fields[6:]) else ())

    @property
    def places(self):
        """Views of the words, the scales, and any zero points or global scales, which here lie one after the
        other in each expert's slice. Zero points are in words too, across the whole expert."""
        data, n, k, format = self.data, self.n, self.k, FORMATS[self.format]
        words, rest = data[:, : n * k // 2].view(torch.int32).unflatten(1, (n, -1)), data[:, n * k // 2 :]
        scale_type = torch.uint8 if format.scales == "e8m0" else DTYPES[format.scales]
        size = n * k // format.group_sizes[0] * scale_type.itemsize
        scale, rest = rest[:, :size].unflatten(1, (n, -1)).view(scale_type), rest[:, size:]
        if format.weights == "nvfp4":
            return words, scale, rest[:, : 4 * n].view(torch.float32)
        return words, scale, *([rest[:, : size // 4].view(torch.int32)] if "zeros" in format.weights else [])

    @property
    def unpacked(self):
        words, scale, *third = self.places
        if "zeros" in self.format:
            return words, scale, reference.codes_of(*third).view(scale.shape)
        return (
            words,
            scale.float() if self.format.startswith("int4") and "fp8" in self.format else scale,
            *third,
        )

    @property
    def bias(self):
        """A view of the end of each slice, or None."""
        return self.data[:, -4 * self.n :].view(torch.float32) if self.has_bias else None


def pack(out, words, scale, is_words, group, bias, global_scale, interleaved, zeros):
    if len(faults := (scale == 255 if scale.dtype == torch.uint8 else ~scale.isfinite()).nonzero()):
        raise ValueError(f"scales{faults[0].tolist()} is {scale[tuple(faults[0])].item()}")
    weight, words = Weight.of(out), words if is_words else reference.words_of(words)
    rows = torch.arange(weight.n).view(-1, 2).T.flatten() if interleaved else torch.arange(weight.n)
    repeats = weight.places[1].shape[-1] // scale.shape[-1]
    sources = [words[:, rows], scale[:, rows].repeat_interleave(repeats, -1)]
    if global_scale is not None:
        sources.append(global_scale.view(len(words), -1).expand(-1, weight.n)[:, rows])
    if zeros is not None:
        sources.append(reference.words_of(zeros[:, rows].repeat_interleave(repeats, -1).flatten(1)))
    for place, values in zip(weight.places, sources, strict=True):
        place.copy_(values.view(place.dtype))
    if bias is not None:
        weight.bias.copy_(bias[:, rows])


def _multiply(out, x, weight, experts):
    parts, x = weight.unpacked, x.view(-1, weight.k)
    for expert in experts[experts >= 0].unique().tolist():
        sums = x[experts == expert].float() @ reference.dequantised(*(part[expert] for part in parts)).T
        sums += weight.bias[expert] if weight.has_bias else 0
        if weight.gated or weight.activation:
            sums = reference.activated(sums, *weight.activation)
        out.view(len(x), -1)[experts == expert] = sums.to(out.dtype)


def _masked_experts(rows, masked_m):
    row, max_m = torch.arange(rows), rows // len(masked_m)
    return torch.where(row % max_m < masked_m[row // max_m], row // max_m, -1)


def masked(out, x, weight, masked_m, expected_m, batch_invariant, sm_limit, x_scale):
    x, weight = reference.values_of(x, x_scale), Weight.of(weight)
    _multiply(out, x, weight, _masked_experts(x.numel() // weight.k, masked_m))


def contiguous(out, x, weight, m_indices, offsets, expected_rows, batch_invariant, sm_limit, x_scale):
    if offsets is not None:
        m_indices = torch.repeat_interleave(offsets.diff())
    _multiply(out, reference.values_of(x, x_scale), Weight.of(weight), m_indices)


def indexed(
    out,
    x,
    weight,
    sorted_ids,
    expert_ids,
    num_tokens_padded,
    top_k,
    block_m,
    expected_rows,
    batch_invariant,
    sm_limit,
    x_scale,
):
    experts, slots = torch.full([len(out)], -1), torch.arange(num_tokens_padded.item())
    slots = slots[sorted_ids[slots] < len(out)]
    experts[sorted_ids[slots]] = expert_ids[slots // block_m].long()
    _multiply(out, reference.values_of(x, x_scale).repeat_interleave(top_k, 0), Weight.of(weight), experts)


def _local_ids(ids, expert_map, weight):
    places = torch.arange(len(weight.data)) if expert_map is None else expert_map
    return torch.where((ids < 0) | (ids >= len(places)), -1, places[ids % len(places)])


def moe(
    out, x, w13, w2, topk_ids, topk_weights, expert_map, expected_rows, batch_invariant, sm_limit, x_scale
):
    w13, w2 = Weight.of(w13), Weight.of(w2)
    local_ids = _local_ids(topk_ids, expert_map, w13)
    if w13.format == "int4" and not (w13.has_bias or w13.activation):
        out.copy_(reference.moe(x, w13.unpacked, w2.unpacked, local_ids, topk_weights))
        return
    in_fp8 = FORMATS[w13.format].activations == "fp8"
    x = reference.values_of(*reference.requantised(x, x_scale)) if in_fp8 else x
    settings = w13.activation, (w13.bias, w2.bias), (False, in_fp8)
    out.copy_(reference.general_moe(x, w13.unpacked, w2.unpacked, local_ids, topk_weights, *settings))


def moe_with_adapter(
    out, activations, outputs, factors, x, w13, w2, topk_ids, topk_weights, expert_map, gate_up_add,
    interleaved, add_to_outputs, expected_rows, batch_invariant,
):  # fmt: skip
    w13, w2 = Weight.of(w13), Weight.of(w2)
    ids = _local_ids(topk_ids, expert_map, w13).flatten()
    sums = torch.full(gate_up_add.shape, torch.nan).flatten(0, 1)
    _multiply(sums, x.repeat_interleave(topk_ids.shape[1], 0), w13._replace(gated=False, activation=()), ids)
    added = torch.cat([gate_up_add[..., ::2], gate_up_add[..., 1::2]], -1) if interleaved else gate_up_add
    activations.copy_(reference.activated(sums.view_as(added) + added, *w13.activation))
    _multiply(outputs.fill_(torch.nan), activations, w2, ids)
    factors.copy_(topk_weights if x.dtype == torch.float16 else torch.ones(()))
    outputs *= factors[..., None]
    add_to_outputs()
    weighed = outputs.float() * (1 if x.dtype == torch.float16 else topk_weights[..., None])
    out.copy_(torch.where(ids.view_as(factors)[..., None] < 0, 0, weighed).sum(1))


def quantize_rows(out, out_scale, x, x_scale, masked_m):
    rows, scale = reference.requantised(x, x_scale)
    if masked_m is not None:
        scale.view(-1)[_masked_experts(scale.numel(), masked_m) < 0] = torch.nan
    out.copy_(reference.reordered(rows) if out.dtype == torch.uint8 else rows)
    out_scale.copy_(scale)


def moe_from_logits(
    out,
    ids,
    weights,
    x,
    w13,
    w2,
    logits,
    top_k,
    expert_map,
    bias,
    padding,
    add,
    scale,
    softmax,
    normalize,
    expected_rows,
    batch_invariant,
    sm_limit,
    x_scale,
):
    assert ids is weights is add is None
    routes = reference.route(logits, top_k, bias, scale, softmax, normalize, padding)
    moe(out, x, w13, w2, *routes, expert_map, expected_rows, batch_invariant, sm_limit, x_scale)


def block_in_one_launch(
    out, ids, weights, shared_out, x, w13, w2, router, is_logits, rounds_logits, top_k, expert_map, bias,
    padding, scale, softmax, normalize, gate_up, down, gate, even_if_slower, sm_limit,
):  # fmt: skip
    assert ids is weights is None
    if FORMATS[Weight.of(w13).format].activations == "fp8":
        return False
    logits = router if is_logits else (x.float() @ router.float().T).to(x.dtype if rounds_logits else None)
    routes = reference.route(logits, top_k, bias, scale, softmax, normalize, padding)
    moe(out, x, w13, w2, *routes, expert_map, 0, False, sm_limit, None)
    if gate_up is not None:
        between = reference.activated(x.float() @ gate_up.float().T, *Weight.of(w13).activation)
        shared = between @ down.float().T * (1 if gate is None else (x @ gate.T).float().sigmoid())
        out.add_(shared) if shared_out is None else shared_out.copy_(shared)
    return True


def _after_the_checks(substitute):
    def launch(*arguments):
        with pytest.raises(ValueError, match="must be on a GPU"):
            getattr(_native, substitute.__name__)(*arguments)
        return substitute(*arguments)

    return launch


def install():
    substitutes = (
        pack,
        indexed,
        contiguous,
        masked,
        moe,
        moe_with_adapter,
        moe_from_logits,
        block_in_one_launch,
        quantize_rows,
    )
    for substitute in substitutes:
        setattr(_launch, substitute.__name__, _after_the_checks(substitute))
    _native.describe_device = lambda: ("CPU", "sm90")
    _native.is_proven = lambda layout, shape, format: True
    _native.entry_of = lambda *problem: ("", False)
