"""`moe_from_logits` on a GPU, against PyTorch and against vLLM's own routers."""

import functools
import importlib
from types import SimpleNamespace

import pytest
import torch

import chord_kernels as chord
import reference
from each_format import Format

pytestmark = pytest.mark.gpu

LOCAL = 8
KIMIS = Format()  # for the tests of the choices alone, which no weight touches


@functools.cache
def sources(format):
    hidden, width = format.k_from(1056), format.k_from(96)
    return [format.source(LOCAL, n, k, n) for n, k in [(2 * width, hidden), (hidden, width)]]


@functools.cache
def packed(format):
    w13, w2 = sources(format)
    return format.pack(w13, gated=True), format.pack(w2)


def rows(format, *shape):
    return normal(*shape, packed(format)[0].k).to(format.dtype)


def map_of(experts):
    """A third of the experts are remote, and the others share the local ones."""
    ids = torch.arange(experts, dtype=torch.int32, device="cuda")
    return torch.where(ids % 3 == 1, -1, ids % LOCAL)


def normal(*shape):
    return torch.randn(shape, device="cuda")


def coarse(*shape):
    """Values that are often equal, and otherwise far enough apart to have one order in any precision."""
    return normal(*shape).mul(4).round().clamp(-16, 16) / 4


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def run(logits, top_k=8, x=None, format=KIMIS, **options):
    """The output, the ids and the weights."""
    tokens, experts = logits.shape
    x = rows(format, tokens) if x is None else x
    ids = torch.full((tokens, top_k), -7, dtype=torch.int32, device="cuda")
    weights = torch.full((tokens, top_k), torch.nan, device="cuda")
    out = chord.moe_from_logits(
        x, *packed(format), logits, top_k, map_of(experts), topk_ids=ids, topk_weights=weights, **options
    )
    return out, ids, weights


@pytest.mark.parametrize("experts", [1, 8, 33, 128, 129, 256, 384, 512, 896, 1024])
@pytest.mark.parametrize("scoring", ["sigmoid", "softmax"])
def test_choices_match_pytorch_and_ties_go_to_the_lower_id(scoring, experts):
    for top_k, dtype, normalize, biased in [
        (1, torch.float32, False, False),
        (8, torch.bfloat16, True, True),
        (16, torch.float32, True, True),
        (16, torch.bfloat16, False, False),
    ]:
        top_k, logits = min(top_k, experts), coarse(37, experts).to(dtype)
        bias = torch.randint(-2, 1, (experts,), device="cuda") * 0.3 if biased else None
        padding = normal(37) > 1
        options = {"scale": 2.827, "normalize": normalize, "padding": padding}
        _, ids, weights = run(logits, top_k, correction_bias=bias, scoring=scoring, **options)
        wanted = reference.route(logits, top_k, bias, softmax=scoring == "softmax", **options)
        torch.testing.assert_close((ids, weights), wanted, rtol=1e-5, atol=0)


@pytest.mark.parametrize("tokens", [0, 1, 8, 9, 700])
def test_the_layer_is_moe_on_those_choices(tokens, format):
    x, add = rows(format, 2, tokens)
    logits, expert_map = normal(tokens, 384), map_of(384)
    out, ids, weights = run(logits, x=x, format=format, scale=2.827)
    assert torch.equal(out, chord.moe(x, *packed(format), ids, weights, expert_map))
    assert torch.equal(out, chord.moe_from_logits(x, *packed(format), logits, 8, expert_map, scale=2.827))

    added, *_ = run(logits, x=x, format=format, scale=2.827, add=add)
    if tokens:
        format.check_layer(
            added, reference.moe(x, *sources(format), expert_map[ids], weights, format.fp8) + add
        )
    assert ((added.float() - out - add).abs() <= 2**-8 * (out.float().abs() + added.abs())).all()
    assert torch.equal(run(logits, x=x, format=format, scale=2.827, add=add, outputs=add)[0], added)


def test_without_a_map_the_logits_are_those_of_the_local_experts(format):
    x, logits = rows(format, 5), coarse(5, LOCAL)
    wanted = reference.moe(x, *sources(format), *reference.route(logits, 3), format.fp8)
    format.check_layer(chord.moe_from_logits(x, *packed(format), logits, 3), wanted)


def test_small_scores_keep_their_digits():
    logits = coarse(5, 384) - 12
    torch.testing.assert_close(run(logits)[1:], reference.route(logits, 8), rtol=1e-5, atol=0)


def deepseeks_choices(logits, bias, top_k=8, scale=2.5):
    """The rule in the models' own code, for Kimi, DeepSeek V3 and GLM, in their FP32."""
    scores = logits.float().sigmoid()
    ids = (scores + bias).argsort(descending=True, stable=True)[:, :top_k]
    weights = scores.gather(1, ids)
    return ids.int(), weights / (weights.sum(-1, keepdim=True) + 1e-20) * scale


@pytest.mark.parametrize("bias_near", [0, 12])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_the_models_own_rule_holds_for_logits_of_any_size(dtype, bias_near):
    levels = torch.arange(-200, 200.1, 0.25, device="cuda")[:, None]
    logits = torch.cat([levels + coarse(len(levels), 256), 50 * coarse(200, 256)]).to(dtype)
    bias = bias_near * (1 + torch.randperm(256, device="cuda") / 4096)
    torch.testing.assert_close(
        run(logits, correction_bias=bias, scale=2.5)[1:],
        deepseeks_choices(logits, bias),
        rtol=1e-5,
        atol=1e-30,
    )


@pytest.mark.parametrize("scoring", ["sigmoid", "softmax"])
def test_a_padded_token_gets_only_what_is_added_whatever_it_holds(scoring, format):
    x, add = rows(format, 2, 12)
    logits, padding = normal(12, 384), torch.arange(12, device="cuda") >= 7
    options = {"x": x, "format": format, "add": add, "scoring": scoring, "batch_invariant": True}
    wanted = torch.cat([run(logits, **options)[0][:7], add[7:]])
    x[7:], logits[7:] = torch.nan, torch.nan
    assert torch.equal(run(logits, padding=padding, **options)[0], wanted)


@pytest.mark.parametrize("tokens", [3, 100])
def test_a_chain_in_a_graph_gives_the_bits_of_one_call_at_a_time(tokens, format):
    """The router starts before the kernel that writes its logits has ended, and all calls share the ids."""
    x, gate, expert_map = rows(format, tokens), rows(format, 384).T.contiguous() / 32, map_of(384)
    w13, w2 = packed(format)
    size = 0.1 if format.dtype == torch.float16 else 1  # six layers must not overflow

    def chain(x, pause=lambda: None):
        for _ in range(6):
            logits = x @ gate
            pause()
            x = chord.moe_from_logits(x, w13, w2, logits, 8, expert_map, add=x)
            pause()
        return x

    chain(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = chain(x)
    for _ in range(30):
        x.copy_(rows(format, tokens) * size)
        graph.replay()
        assert torch.equal(out, chain(x, torch.cuda.synchronize))
        assert torch.equal(out, chain(x))


def test_torch_compile_records_the_choices_too(format):
    x, logits, expert_map = rows(format, 5), normal(5, 384), map_of(384)
    w13, w2 = packed(format)
    out, ids, _ = run(logits, x=x, format=format, scale=2.5)

    def layer(x, logits):
        chosen = torch.empty_like(ids)
        return chord.moe_from_logits(x, w13, w2, logits, 8, expert_map, scale=2.5, topk_ids=chosen), chosen

    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(x, logits), (out, ids), rtol=0, atol=0)


def vllm_router(**options):
    try:
        importlib.import_module("vllm._moe_C_stable_libtorch")
        from vllm.model_executor.layers.fused_moe.router.router_factory import create_fused_moe_router
    except ImportError as error:
        pytest.skip(f"vLLM's kernels do not load: {error}")
    return create_fused_moe_router(8, 384, **options)


def vllms_choices(router, logits, padding):
    from vllm.forward_context import override_forward_context

    with (
        override_forward_context(SimpleNamespace(is_padding=padding)),
        torch.compiler.set_stance("force_eager"),
    ):
        return router.select_experts(logits, logits)[::-1]


@pytest.mark.parametrize("tokens", [64, 4000])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_kimis_rule_picks_what_vllm_picks(dtype, tokens):
    """With near and exact ties, logits that are not finite, and padding."""
    logits, padding = 3 * normal(tokens, 384), normal(tokens) > 1
    logits[::2], padding[:8] = coarse(tokens // 2, 384), False
    logits[0], logits[1], logits[2, 3:], logits[3, ::2] = 0, torch.nan, torch.nan, torch.nan
    logits[4, 100], logits[5, :380] = torch.inf, -torch.inf
    logits = logits.to(dtype)
    for bias in (normal(384) / 100, torch.zeros(384, device="cuda")):
        one_group = {"use_grouped_topk": True, "num_expert_group": 1, "topk_group": 1}
        router = vllm_router(
            **one_group, scoring_func="sigmoid", e_score_correction_bias=bias, routed_scaling_factor=2.827
        )
        _, ids, weights = run(logits, correction_bias=bias, scale=2.827, padding=padding)
        their_ids, their_weights = vllms_choices(router, logits, padding)
        differs = (ids != their_ids).any(1)  # at a near tie, where vLLM's sigmoid is not the model's
        assert differs.sum() <= 1 + tokens // 200
        assert torch.equal(ids[differs], deepseeks_choices(logits, bias)[0][differs])
        assert weights.isfinite().all()
        kept = ~differs & (
            torch.arange(tokens, device="cuda") != 1
        )  # with no finite logit, no weight is right
        torch.testing.assert_close(weights[kept], their_weights[kept], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("biased", [False, True])
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("scoring", ["sigmoid", "softmax"])
def test_the_rules_without_groups_pick_what_vllm_picks(scoring, normalize, biased):
    logits, padding = coarse(300, 384).bfloat16(), normal(300) > 1
    logits[0], padding[:2] = 0, False
    if scoring == "softmax":
        logits[1] = torch.nan
    bias = torch.randint(-2, 1, (384,), device="cuda") * 0.3 if biased else None
    router = vllm_router(renormalize=normalize, scoring_func=scoring, e_score_correction_bias=bias)
    _, ids, weights = run(logits, correction_bias=bias, scoring=scoring, normalize=normalize, padding=padding)
    their_ids, their_weights = vllms_choices(router, logits, padding)
    assert torch.equal(ids, their_ids)
    kept = ~padding & logits[:, 0].isfinite()
    torch.testing.assert_close(weights[kept], their_weights[kept], rtol=1e-4, atol=0)
