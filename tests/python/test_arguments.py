"""The checks of tensor arguments. They come before the GPU is asked for, so the host's tensors do."""

from dataclasses import replace

import pytest
import torch

import chord_kernels as chord
from chord_kernels import _native, activations
from installed import skip_unless_served

E, N, K, ROWS = 4, 128, 64, 12
ACCEPTED = "is on cpu, but must be on a GPU"


def rows(*shape):
    return torch.zeros(shape, dtype=torch.bfloat16)


def ints(*shape):
    return torch.zeros(shape, dtype=torch.int32)


def fp8(*shape):
    return torch.zeros(shape, dtype=torch.float8_e4m3fn)


def packed(n, k, gated=False, experts=E, format="int4"):
    weight = chord.PackedWeight(None, n, k, gated, format=format)
    return replace(
        weight, data=ints(experts, _native.packed_bytes(1, n, k, weight.format, weight.has_bias)).byte()
    )


GEMM = {"x": rows(ROWS, K), "weight": packed(N, K), "outputs": rows(ROWS, N)}
ALIGNED = {"sorted_ids": ints(32), "expert_ids": ints(2), "num_tokens_padded": ints(1), "top_k": 1}
LAYER = {"x": rows(ROWS, K), "w13": packed(N, K, True), "w2": packed(K, N // 2), "outputs": rows(ROWS, K)}
ROUTES = {"topk_ids": ints(ROWS, 2), "topk_weights": rows(ROWS, 2), "expert_map": ints(2 * E)}
LOGITS = {"logits": rows(ROWS, 2 * E), "top_k": 2, "expert_map": ints(2 * E), "correction_bias": rows(2 * E)}
LOGITS |= {"padding": ints(ROWS).bool(), "add": rows(ROWS, K)}
LOGITS |= {"topk_ids": ints(ROWS, 2), "topk_weights": rows(ROWS, 2).float()}
BLOCKS = {"blocks": ints(E, N, K // 2).byte()}
IN_FP8 = {"x": fp8(ROWS, K), "x_scale": torch.ones(ROWS)}
FP8_WEIGHTS = {"w13": packed(N, K, True, format="mxfp4-fp8"), "w2": packed(K, N // 2, format="mxfp4-fp8")}
REORDERING = {"w13": packed(N, K, True, format="int4-fp8"), "w2": packed(K, N // 2, format="int4-fp8")}
CALLS = {
    "fp8 gemm": (
        chord.masked,
        GEMM | IN_FP8 | {"weight": packed(N, K, format="mxfp4-fp8"), "masked_m": ints(E)},
    ),
    "fp8 moe": (chord.moe, LAYER | ROUTES | IN_FP8 | FP8_WEIGHTS),
    "quantize": (chord.quantize_rows, {"x": rows(ROWS, K), "masked_m": ints(E)}),
    "requantize": (chord.quantize_rows, {"x": fp8(ROWS, K), "x_scale": torch.ones(ROWS, 1)}),
    "fp16": (
        chord.masked,
        {"x": rows(ROWS, K).half(), "weight": packed(N, K, format="int4-fp16"), "masked_m": ints(E)},
    ),
    "mxfp4": (chord.pack_mxfp4, BLOCKS | {"scale": ints(E, N, K // 32).byte()}),
    "nvfp4": (
        chord.pack_nvfp4,
        BLOCKS | {"scale": rows(E, N, K // 16).to(torch.float8_e4m3fn), "global_scale": rows(E).float()},
    ),
    "pack": (chord.pack_w4a16, {"codes": ints(E, N, K), "scale": rows(E, N, K // 32)}),
    "words": (chord.pack_w4a16, {"codes": ints(E, N, K // 8), "scale": rows(E, N, K // 32), "packed": True}),
    "indexed": (chord.indexed, GEMM | ALIGNED),
    "m_indices": (chord.contiguous, GEMM | {"m_indices": ints(ROWS)}),
    "offsets": (chord.contiguous, GEMM | {"offsets": ints(E + 1)}),
    "masked": (chord.masked, GEMM | {"masked_m": ints(E)}),
    "moe": (chord.moe, LAYER | ROUTES),
    "logits": (chord.moe_from_logits, LAYER | LOGITS),
}
TENSORS = [
    (call, name)
    for call, (_, good) in CALLS.items()
    for name, value in good.items()
    if torch.is_tensor(value)
]


def refused(call, change, error, text):
    function, good = CALLS[call]
    with pytest.raises(error, match=text):
        function(**good | change)


@pytest.mark.parametrize(("call", "name"), TENSORS)
def test_every_tensors_type_and_strides_are_checked(call, name):
    good = CALLS[call][1][name]
    refused(call, {name: good.double()}, TypeError, f"{name} must be torch.*, not torch.float64")
    refused(call, {name: [0]}, TypeError, f"{name} must be a tensor, not list")
    if good.numel() > 1 and name != "x_scale" and (call, name) != ("pack", "codes"):  # those are converted
        strided = torch.stack([good, good], -1)[..., 0]
        refused(call, {name: strided}, ValueError, f"{name} must be contiguous, but has strides")


@pytest.mark.parametrize("call", CALLS)
def test_good_arguments_lack_only_a_gpu(call):
    refused(call, {}, ValueError, ACCEPTED)


@pytest.mark.parametrize(
    ("call", "change"),
    [
        ("indexed", {"num_tokens_padded": ints()}),
        ("indexed", {"x": rows(4, 2 * K)[1:2, :K], "outputs": None}),  # one row has no row stride
        ("indexed", {"x": rows(0, 2 * K)[:, ::2], "outputs": None}),
        ("indexed", {"x": torch.nn.Parameter(rows(ROWS, K)), "top_k": 8, "outputs": None}),
        ("offsets", {"offsets": ints(E + 1).long(), "outputs": None}),
        ("masked", {"x": rows(E, ROWS // E, K), "outputs": None}),
        ("masked", {"outputs": rows(E, ROWS // E, N)}),
        ("moe", {"topk_ids": ints(ROWS, 2).long(), "expert_map": ints(E).long(), "outputs": None}),
        ("moe", {"topk_weights": rows(ROWS, 2).float(), "expert_map": None}),
        ("logits", dict.fromkeys(LOGITS) | {"logits": rows(ROWS, E).float(), "top_k": E, "scale": 2}),
        ("fp8 gemm", {"x_scale": torch.ones(ROWS, 1)}),
        ("fp8 moe", {"x": rows(ROWS, K), "x_scale": None, "outputs": None}),
        ("quantize", {"x": rows(E, ROWS // E, K)}),
        ("moe", {"topk_ids": ints(ROWS, 32), "topk_weights": rows(ROWS, 32)}),
        ("words", {"bias": rows(E, N), "activation": activations.gelu(), "interleaved": True}),
        (
            "mxfp4",
            {"scale": ints(E, N, K // 32).byte().view(torch.float8_e8m0fnu), "bias": rows(E, N).half()},
        ),
        (
            "mxfp4",
            {"blocks": BLOCKS["blocks"].view(torch.float4_e2m1fn_x2), "gated": True, "interleaved": True},
        ),
        ("nvfp4", {"global_scale": rows(E, N).float(), "activation": activations.relu2()}),
    ],
)
def test_other_forms_are_accepted(call, change):
    refused(call, change, ValueError, ACCEPTED)


@pytest.mark.parametrize(
    ("call", "name", "shapes"),
    [
        ("indexed", "x", [(ROWS, K - 32), (K,), (), (1, ROWS, K)]),
        ("indexed", "outputs", [(ROWS - 1, N), (ROWS, N // 2), (ROWS * N,)]),
        ("indexed", "num_tokens_padded", [(0,), (2,)]),
        ("m_indices", "x", [(ROWS, K + 32)]),
        ("m_indices", "outputs", [(ROWS - 1, N)]),
        ("m_indices", "m_indices", [(ROWS - 1,), (0,), ()]),
        ("offsets", "offsets", [(E,)]),
        ("masked", "x", [(ROWS - 1, K), (E - 1, ROWS // E, K), (ROWS, K - 32)]),
        ("masked", "outputs", [(ROWS - E, N), (E, 1, N)]),
        ("masked", "masked_m", [(E - 1,)]),
        ("moe", "x", [(ROWS, K - 32)]),
        ("moe", "outputs", [(ROWS - 1, K)]),
        ("moe", "topk_ids", [(ROWS - 1, 2), (ROWS,), (ROWS, 0), (ROWS, 33)]),
        ("moe", "topk_weights", [(ROWS, 1)]),
        ("moe", "expert_map", [(0,), (2, E)]),
        ("logits", "logits", [(ROWS, E), (ROWS - 1, 2 * E), (2 * E,)]),
        ("logits", "correction_bias", [(E,), (1, 2 * E)]),
        ("logits", "padding", [(ROWS - 1,)]),
        ("logits", "add", [(K,), (ROWS - 1, K)]),
        ("logits", "topk_ids", [(ROWS, 1)]),
        ("logits", "topk_weights", [(ROWS - 1, 2)]),
        ("pack", "codes", [(N, K)]),
        ("pack", "scale", [(E, N, 5), (E - 1, N, K // 32), ()]),
        ("mxfp4", "blocks", [(N, K // 2)]),
        ("mxfp4", "scale", [(E, N, K // 16), (E, N, K // 64)]),
        ("nvfp4", "scale", [(E, N, K // 32)]),
        ("nvfp4", "global_scale", [(), (1,), (E, 2), (E, N, 1)]),
        ("fp8 gemm", "x_scale", [(ROWS, 2)]),
        ("fp8 moe", "x_scale", [(ROWS, 2)]),
        ("quantize", "x", [(K,)]),
        ("requantize", "x_scale", [(ROWS,), (ROWS, 2)]),
    ],
)
def test_a_wrong_shape_is_named(call, name, shapes):
    for shape in shapes:
        refused(call, {name: CALLS[call][1][name].new_zeros(shape)}, ValueError, f"{name} has shape")


@pytest.mark.parametrize(
    ("call", "change", "error", "text"),
    [
        ("indexed", {"sorted_ids": None}, TypeError, "sorted_ids must be a tensor, not NoneType"),
        ("indexed", {"x": None, "outputs": None}, TypeError, "x must be a tensor, not NoneType"),
        ("indexed", {"x": rows(ROWS, K).float(), "outputs": None}, TypeError, "x must be torch.bfloat16"),
        ("indexed", {"x": rows(ROWS, K - 8), "outputs": None}, ValueError, "x has shape"),
        ("indexed", {"x": rows(ROWS, K).to("meta")}, ValueError, "x is not a plain tensor: .*meta"),
        ("indexed", {"x": rows(ROWS, K).to_sparse()}, ValueError, "x is not a plain tensor"),
        ("indexed", {"top_k": -1, "outputs": None}, ValueError, "top_k is -1"),
        ("indexed", {"top_k": 2.0}, TypeError, "top_k must be an integer, not 2.0"),
        ("indexed", {"block_m": "16"}, TypeError, "block_m must be a 64-bit integer, not '16'"),
        ("indexed", {"sm_limit": None}, TypeError, "sm_limit must be a 64-bit integer, not None"),
        ("offsets", {"sm_limit": 2**32}, ValueError, "sm_limit is 4294967296"),
        ("offsets", {"batch_invariant": "no"}, TypeError, "batch_invariant must be True or False, not 'no'"),
        ("moe", {"expected_rows": 20.0}, TypeError, "expected_rows must be a 64-bit integer, not 20.0"),
        ("masked", {"expected_m": 2.5}, TypeError, "expected_m must be a 64-bit integer"),
        (
            "masked",
            {"weight": chord.PackedWeight(packed(512, K).data, N, K, format="int4")},
            ValueError,
            "weight has shape",
        ),
        ("words", {"bias": rows(E, N // 2)}, ValueError, "bias has shape"),
        ("words", {"bias": ints(E, N)}, TypeError, "bias must be torch.float32"),
        ("words", {"bias": rows(E, N), "outputs": packed(N, K).data}, ValueError, "outputs has shape"),
        ("words", {"interleaved": True}, ValueError, "the weights have no gate"),
        ("mxfp4", {"activation": activations.silu}, TypeError, "activation must be a result such as"),
        ("mxfp4", {"activation": activations.relu2(), "gated": True}, ValueError, "relu2 has no gate"),
        ("nvfp4", {"global_scale": None}, TypeError, "global_scale must be a tensor"),
        ("moe", {"w2": replace(LAYER["w2"], activation=activations.relu2())}, ValueError, "w2 without"),
        (
            "moe",
            {"w13": replace(packed(N, K), activation=activations.relu2())},
            ValueError,
            r"needs \[4, 64, 128",
        ),
        ("masked", {"weight": replace(packed(N, K), format="mxfp4")}, ValueError, "weight has shape"),
        ("fp8 gemm", {"x_scale": torch.ones(ROWS - 1)}, ValueError, "x_scale has 11 elements"),
        ("fp8 moe", {"x_scale": torch.ones(ROWS - 1)}, ValueError, "x_scale has 11 elements"),
        ("fp8 gemm", {"weight": packed(N, K, format="int4-fp8")}, ValueError, "x is in its own order"),
        ("fp8 gemm", {"x": fp8(ROWS, K).view(torch.uint8)}, TypeError, "x must be torch.float8_e4m3fn"),
        ("fp8 moe", REORDERING, ValueError, r"use quantize_rows\(x, weight=weight\)"),
        ("quantize", {"weight": packed(N, K).data}, TypeError, "weight must come from"),
        ("pack", {"fp8": True, "scale": rows(E, N, K // 32).half()}, TypeError, "with fp8, scale must be"),
        ("pack", {"fp8": True, "zeros": ints(E, N, K // 32)}, ValueError, "its activations are FP8"),
        ("fp8 gemm", {"x_scale": None}, ValueError, "x is FP8, and so needs an x_scale"),
        ("fp8 gemm", {"x": rows(ROWS, K)}, TypeError, "x must be torch.float8_e4m3fn"),
        ("masked", {"x_scale": torch.ones(ROWS)}, ValueError, "weight is not packed for FP8"),
        ("moe", {"x_scale": torch.ones(ROWS)}, ValueError, "w13 is not packed for FP8"),
        ("masked", {"x": rows(ROWS, K).half()}, TypeError, "x must be torch.bfloat16, not torch.float16"),
        ("fp16", {"x": rows(ROWS, K)}, TypeError, "x must be torch.float16, not torch.bfloat16"),
        ("fp16", {"outputs": rows(ROWS, N)}, TypeError, "outputs must be torch.float16"),
        ("pack", {"gated": None}, TypeError, "gated must be True or False"),
        ("words", {"outputs": packed(512, K).data}, ValueError, "outputs has shape"),
        ("m_indices", {"m_indices": None}, ValueError, "exactly one"),
        ("m_indices", {"offsets": ints(E + 1)}, ValueError, "exactly one"),
        ("masked", {"masked_m": ints(E).long()}, TypeError, "masked_m must be torch.int32, not torch.int64"),
        ("masked", {"weight": packed(N, K).data}, TypeError, "weight must come from"),
        ("masked", {"weight": packed(N, K, experts=0)}, ValueError, "experts is 0"),
        ("moe", {"w13": packed(N, K)}, ValueError, "gated=True"),
        ("moe", {"w2": packed(K, N // 2).data}, TypeError, "w2 must come from"),
        ("moe", {"w2": packed(K, N // 2, experts=E - 1)}, ValueError, "w2 has shape"),
        ("logits", {"top_k": 2 * E + 1}, ValueError, "top_k is 9"),
        ("logits", {"top_k": 2.0}, TypeError, "top_k must be a 64-bit integer"),
        ("logits", {"scoring": "tanh"}, ValueError, "scoring is 'tanh'"),
        ("logits", {"scale": 0}, ValueError, "scale is 0, but must be positive"),
        ("logits", {"scale": "2"}, TypeError, "scale must be a number, not str"),
        ("logits", {"normalize": None}, TypeError, "normalize must be True or False"),
        ("pack", {"codes": ints(E, N, K) - 8}, ValueError, "codes holds values from -8 to -8"),
        ("pack", {"codes": ints(E, N, K) + 256}, ValueError, "codes holds values from 256"),
        ("pack", {"codes": ints(E, N, 176)}, ValueError, "k is 176"),
    ],
)
def test_other_faults_are_named(call, change, error, text):
    refused(call, change, error, text)


@pytest.mark.parametrize(
    ("zeros", "error", "text"),
    [
        (ints(E, N, 1), ValueError, ACCEPTED),
        (ints(E, N, 2), ValueError, "zeros has shape"),
        (ints(E, N, 1) + 16, ValueError, "zeros holds values from 16"),
        (rows(E, N, 1), TypeError, "zeros must be torch.uint8"),
    ],
)
def test_zero_points_are_checked(zeros, error, text):
    skip_unless_served(activations="fp16", zero_points=True, group_size=128)
    with pytest.raises(error, match=text):
        chord.pack_w4a16(ints(E, N, 128), rows(E, N, 1).half(), zeros=zeros)
