"""The whole vLLM engine, on a GPU, with small random checkpoints. All engines start side by side."""

import contextlib
import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from chord_kernels import _native
from chord_kernels.engine_check import probes, results
from chord_kernels.engine_check.engine import Engine
from hosts import engine_models, engine_steps
from installed import is_served
from servers import PATIENCE, vllm_serve

pytestmark = [pytest.mark.gpu, pytest.mark.engine]

FUSED, MARLIN = ["ChordFusedExperts"], ["MarlinExperts"]
GRAPHS = {"compilation_config": {"mode": 0, "cudagraph_mode": "FULL_DECODE_ONLY"}}
EAGER = {"enforce_eager": True}
DUMMY = EAGER | {"load_format": "dummy", "max_model_len": 512, "max_num_batched_tokens": 512}
OFF, NO_HUMMING = {"CHORD_DISABLE": "1"}, {"CHORD_TEST_HUMMING": "stand-in"}

# The checkpoint, the engine's arguments, and its variables.
ENGINES = {
    "marlin": ("small", EAGER | {"moe_backend": "marlin"}, OFF),
    "offload": ("small", GRAPHS | {"cpu_offload_gb": 2}, {}),
    "prefetch": ("small", EAGER | {"offload_group_size": 1}, {}),
    "top_k": ("top_k_22", EAGER, {}),
    "vision": ("with_vision", EAGER, {}),
    "lora": ("small", EAGER | {"enable_lora": True}, {}),
    "layerwise": ("regex_targets", GRAPHS | {"enable_sleep_mode": True}, {}),
    "direct": ("small", GRAPHS, {"VLLM_RELOAD_MODE": "direct"}),
    "stand-in": ("small", EAGER | {"quantization": "humming"}, NO_HUMMING),
    "asymmetric": ("asymmetric", EAGER, NO_HUMMING),
    "int8": ("int8", EAGER, NO_HUMMING),
    "deep": ("deep", DUMMY, {}),
    "deep-sleep": ("deep", DUMMY | {"enable_sleep_mode": True}, {}),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("engines")
    engine_models.write_all(folder)
    return folder


@pytest.fixture(scope="module", autouse=True)
def server(folder):
    with vllm_serve(folder / "small", folder / "serve.log", "--max-num-seqs", "16") as server:
        yield server


@pytest.fixture(scope="module")
def run(folder):
    """Gives run(engine, step, *arguments). With no step, that names the engine's experts classes."""
    engines, starts = {}, {}
    with ThreadPoolExecutor(len(ENGINES)) as closers, contextlib.ExitStack() as stack:
        for name, (model, options, variables) in ENGINES.items():
            engines[name] = engine = Engine(folder / f"{name}.log", variables)
            stack.callback(closers.submit, engine.close)
            if variables is NO_HUMMING:
                engine.submit(engine_steps.remove_humming)
            engine.submit(engine_steps.watch_the_load)
            starts[name] = engine.submit(probes.start, folder / model, options)

        def run(name, *step):
            experts = starts[name].result(PATIENCE)
            return engines[name].submit(*step).result(PATIENCE) if step else experts

        yield run


@pytest.fixture(scope="module")
def marlin(run, folder):
    """Gives a function that says whether logprobs agree with Marlin's on a checkpoint."""
    wanted = {"small": run("marlin", probes.logprobs)}
    wanted["other"] = run("marlin", engine_steps.reload, folder / "other")
    run("marlin", probes.zero_experts)
    control = results.distance(run("marlin", probes.logprobs), wanted["other"])["prefill"]
    assert control > 0.1
    return lambda logprobs, model="small": results.agrees(results.distance(logprobs, wanted[model]), control)


def chord_lines(folder, name):
    lines = (folder / f"{name}.log").read_text().splitlines()
    return [line for line in lines if "chord leaves" in line or " is serving " in line]


@pytest.mark.parametrize(
    ("name", "experts", "says"),
    [
        ("offload", FUSED, "is serving fused"),
        ("prefetch", FUSED, "is serving fused"),
        ("vision", FUSED, "is serving fused"),
        ("stand-in", FUSED, "is serving fused"),
        ("lora", FUSED, "is serving fused"),
        ("asymmetric", *((FUSED, "INT4-ZEROS") if is_served(zero_points=True) else (MARLIN, "zero points"))),
        ("int8", MARLIN, "its experts are INT8"),
    ],
)
def test_who_serves_and_its_logprobs(name, experts, says, run, marlin, folder):
    assert run(name) == experts
    (line,) = chord_lines(folder, name)
    assert says in line
    assert marlin(run(name, probes.logprobs))


def test_offloaded_experts_leave_the_gpu(run):
    assert run("offload", engine_steps.expert_bytes)["gpu"] == 0


def test_a_top_k_of_22_is_served(run):
    assert run("top_k") == FUSED
    assert all(math.isfinite(logprob) for _, logprob in run("top_k", probes.logprobs)["decode"][0])


def test_a_model_with_a_vision_tower_sees(run):
    assert all(map(math.isfinite, run("vision", engine_steps.describe_an_image)))


def layer_bytes(model):
    shapes = (2 * model.width, model.hidden), (model.hidden, model.width)
    return sum(_native.packed_bytes(model.experts, *shape) for shape in shapes)


@pytest.mark.parametrize("mode", ["layerwise", "direct"])
def test_a_reload_serves_the_new_weights_with_no_more_memory(mode, run, marlin, folder):
    assert run(mode) == FUSED
    assert marlin(run(mode, probes.logprobs))
    logprobs = run(mode, engine_steps.reload, folder / "other")
    assert marlin(logprobs, "other")
    assert not marlin(logprobs, "small")
    model = engine_models.SMALL
    assert run(mode, engine_steps.expert_bytes)["gpu"] <= 1.001 * model.layers * layer_bytes(model)


def test_chords_router_takes_the_place_of_vllms(run):
    theirs, ours = (run(name, engine_steps.kernel_names) for name in ("marlin", "layerwise"))
    assert "single_group_topk" in theirs
    assert "single_group_topk" not in ours
    assert "choose_experts" in ours


def test_sleep_changes_nothing(run):
    before = run("layerwise", probes.logprobs)
    assert run("layerwise", engine_steps.sleep_and_wake) == before


@pytest.mark.parametrize("name", ["deep", "deep-sleep"])
def test_loading_60_layers_reserves_at_most_two_more(name, run):
    assert run(name) == FUSED
    memory, layer = run(name, engine_steps.memory), layer_bytes(engine_models.DEEP)
    print(f"{name}: {(memory['peak'] - memory['weights']) / layer:.2f} layers over", memory)
    assert 60 * layer <= memory["weights"] <= 70 * layer  # with attention and the shared experts
    assert memory["peak"] <= memory["weights"] + 2 * layer


def test_plain_vllm_serve_logs_the_fused_layer_and_answers(server, folder):
    server.wait()
    answer = server.post(
        "/v1/completions", prompt="t5 t6 t7 t8", max_tokens=6, temperature=0, ignore_eos=True
    )
    assert "chord took 2 of 2 MoE layers, and left 0 to vLLM" in server.log.read_text()
    (line,) = chord_lines(folder, "serve")
    print(line, answer["choices"][0]["text"])
    assert "is serving fused MoE layers" in line
    assert answer["usage"]["completion_tokens"] == 6
