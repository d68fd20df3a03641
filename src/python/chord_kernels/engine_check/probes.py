"""What runs inside an engine's process."""

import collections
import dataclasses
import itertools
import math
import random
from pathlib import Path
from typing import Any

import torch

Launches = dict[str, list[tuple[float, float]]]

VOCABULARY = 2048  # of a generated model
PREFILL_TOKENS, PASSAGE_TOKENS, LEAST_TOKENS = 8192, 1024, 32

# A fixed KV cache, because vLLM's memory profile cannot tell engines on one GPU apart.
_SETTINGS = {
    "max_model_len": PREFILL_TOKENS + 256,
    "max_num_batched_tokens": PREFILL_TOKENS,
    "max_num_seqs": 64,
    "enable_prefix_caching": False,
    "kv_cache_memory_bytes": 1 << 29,
    "gpu_memory_utilization": 0.02,
}
FOR_A_REAL_MODEL = {"max_model_len": PASSAGE_TOKENS + 256, "kv_cache_memory_bytes": 1 << 31}

llm: Any = None
text: list[int] = []  # a real model's prompts come from it, and a generated one's are random
adapters: list[Any] = []  # the prompts take them in turn; None is no adapter
_adapter_ids: dict[str, int] = collections.defaultdict(itertools.count(1).__next__)


def act_as_first_rank(ranks: int) -> None:
    """Makes the MoE layers hold one expert-parallel share, so that the other routes are remote."""
    from vllm.model_executor.layers.fused_moe.config import FusedMoEParallelConfig as Parallel

    make = Parallel.make
    Parallel.make = lambda *sizes, **named: dataclasses.replace(
        make(*sizes, **named), use_ep=True, ep_size=ranks
    )


def _wait_before_packing_scales() -> None:
    """vLLM's CUTLASS backend for W4AFP8 copies its scales without waiting for the kernel that writes them.
    Where engines share a GPU, it then copies old memory."""
    from vllm import _custom_ops as ops

    pack = ops.cutlass_pack_scale_fp8

    def when_written(scales: torch.Tensor) -> Any:
        torch.cuda.synchronize()
        return pack(scales)

    ops.cutlass_pack_scale_fp8 = when_written


def start(folder: Path | str, options: dict[str, Any], ranks: int = 1) -> list[str]:
    """Gives the names of the experts classes that serve."""
    global llm
    from vllm import LLM

    if ranks > 1:
        act_as_first_rank(ranks)
    _wait_before_packing_scales()
    llm = LLM(str(folder), **(_SETTINGS | options))
    return list(layers()["experts"])


def layers() -> dict[str, Any]:
    from vllm.model_executor.layers.fused_moe import RoutedExperts

    methods = [module.quant_method for module in model().modules() if isinstance(module, RoutedExperts)]
    names = [
        type(method.moe_kernel.fused_experts if method.moe_kernel else method).__name__ for method in methods
    ]
    taken = sum(name.startswith("Chord") for name in names)
    return {"experts": sorted(set(names)), "taken": taken, "moe_layers": len(names)}


def model() -> Any:
    return llm.apply_model(lambda module: module)[0]


def read(words: str, most_tokens: int) -> None:
    text[:] = llm.get_tokenizer().encode(words, add_special_tokens=False)[:most_tokens]
    if len(text) < LEAST_TOKENS:
        raise ValueError(f"the text has {len(text)} tokens, but must have {LEAST_TOKENS}")


def use_adapters(folders: list[str | None]) -> None:
    from vllm.lora.request import LoRARequest

    adapters[:] = [folder and LoRARequest(folder, _adapter_ids[folder], folder) for folder in folders]


def generate(batch: int, length: int, new_tokens: int, seed: int = 0, **options: Any) -> Any:
    draw = random.Random(f"{batch} {seed}")

    def prompt() -> list[int]:
        if not text:
            return draw.choices(range(3, VOCABULARY), k=length)
        first = draw.randrange(len(text))
        return [text[(first + index) % len(text)] for index in range(length)]

    return _answer([prompt() for _ in range(batch)], new_tokens, **options)


def _answer(prompts: list[list[int]], new_tokens: int, **options: Any) -> Any:
    """Each data-parallel rank takes the prompts in another order, so that a row of the wrong rank shows."""
    from vllm import SamplingParams

    turn = llm.llm_engine.vllm_config.parallel_config.data_parallel_rank % len(prompts)
    sampling = SamplingParams(
        temperature=0, max_tokens=new_tokens, ignore_eos=True, detokenize=False, **options
    )
    requests = [{"prompt_token_ids": prompt} for prompt in prompts[turn:] + prompts[:turn]]
    chosen = list(itertools.islice(itertools.cycle(adapters), len(prompts)))
    answers = llm.generate(
        requests, sampling, use_tqdm=False, lora_request=chosen[turn:] + chosen[:turn] or None
    )
    return answers[-turn:] + answers[:-turn]


def warm_up(batch: int, length: int) -> None:
    generate(batch, length, 4)


def logprobs() -> dict[str, list[list[tuple[int, float]]]]:
    """Sequences of (token, logprob): of prompts, and of greedy continuations, which run in CUDA graphs."""

    def pairs(tokens: list[int], tables: list[Any]) -> list[tuple[int, float]]:
        return [(token, table[token].logprob) for token, table in zip(tokens, tables, strict=True)]

    passages = [text[first : first + PASSAGE_TOKENS] for first in range(0, len(text) - 1, PASSAGE_TOKENS)]
    prompts = _answer(passages, 1, prompt_logprobs=0) if text else generate(4, 256, 1, prompt_logprobs=0)
    answers = [request.outputs[0] for batch in (1, 16) for request in generate(batch, 16, 16, logprobs=0)]
    return {
        "prefill": [pairs(request.prompt_token_ids[1:], request.prompt_logprobs[1:]) for request in prompts],
        "decode": [pairs(answer.token_ids, answer.logprobs) for answer in answers],
    }


def zero_experts() -> None:
    for name, parameter in model().named_parameters(remove_duplicate=False):  # AWQ's have two names each
        if ".w2_weight" in name or ".w2_scales" in name:
            parameter.data.zero_()


def pass_times(batch: int, length: int, passes: int, seed: int) -> list[float]:
    """The microseconds of a forward pass for which the GPU is busy, so that a slow host does not count."""
    return [busy_time(_launches(batch, length, passes, seed)) / passes]


def layer_times(batch: int, length: int, passes: int, seed: int, only_busy: bool = False) -> list[float]:
    """The GPU's microseconds for each whole MoE layer of each forward pass, attention included."""
    layers = llm.llm_engine.model_config.hf_text_config.num_hidden_layers
    return periods(_launches(batch, length, passes, seed), layers, passes, only_busy)


def busy_layer_times(batch: int, length: int, passes: int, seed: int) -> list[float]:
    """The same, without the time for which the GPU waits."""
    return layer_times(batch, length, passes, seed, only_busy=True)


def _launches(batch: int, length: int, passes: int, seed: int) -> Launches:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as trace:
        if length == 1:
            generate(batch, 1, passes, seed)
        else:
            for index in range(passes):
                generate(batch, length, 1, seed * passes + index)
        torch.cuda.synchronize()
    launches = collections.defaultdict(list)
    for event in trace.profiler.kineto_results.events():
        if event.device_type().name == "CUDA":
            launches[event.name()].append((event.start_ns() / 1e3, event.duration_ns() / 1e3))
    return launches


def busy_time(launches: Launches, first: float = 0, last: float = math.inf) -> float:
    """From each kernel's (start, duration)s. Where kernels overlap, the time counts once."""
    total, end = 0.0, first
    for start, duration in sorted(itertools.chain(*launches.values())):
        stop = min(start + duration, last)
        total, end = total + max(0, stop - max(start, end)), max(end, stop)
    return total


def periods(launches: Launches, layers: int, passes: int, only_busy: bool = False) -> list[float]:
    """From each kernel's (start, duration)s. A kernel that runs once in every layer marks the time. Left out
    are the dense layer, and the last one, after which the GPU may wait for the host."""
    markers = [times for times in launches.values() if len(times) in (layers * passes, layers * (passes + 1))]
    if not markers:
        raise RuntimeError(f"no kernel ran once in each of {layers} layers of {passes} passes")
    starts = sorted(start for start, _ in max(markers, key=lambda times: sum(time for _, time in times)))
    spans = [starts[i : i + 2] for i in range(len(starts)) if 0 < i % layers < layers - 1]
    return [busy_time(launches, first, last) if only_busy else last - first for first, last in spans]
