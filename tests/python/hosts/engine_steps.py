"""Steps that test_engine.py runs inside a real engine's process."""

import sys
from pydoc_data import topics

import torch

from chord_kernels.engine_check import probes, results

load_memory = {}


def remove_humming():
    import _chord_standin

    sys.meta_path.insert(0, _chord_standin.StandInFinder)


def watch_the_load():
    from vllm.v1.worker.gpu_worker import Worker

    load = Worker.load_model

    def watched(*arguments, **keywords):
        load(*arguments, **keywords)
        load_memory.update(weights=torch.cuda.memory_allocated(), peak=torch.cuda.max_memory_reserved())

    Worker.load_model = watched


def memory():
    return load_memory


def expert_bytes():
    """Of the GPU's memory, and of the host's."""
    totals = {"gpu": {}, "host": {}}
    for name, parameter in probes.model().named_parameters():
        if ".w13_" in name or ".w2_" in name:
            storage = parameter.untyped_storage()
            place = "host" if getattr(parameter, "_vllm_is_uva_offloaded", False) else "gpu"
            totals[place][storage.data_ptr()] = storage.nbytes()
    return {place: sum(sizes.values()) for place, sizes in totals.items()}


def expert_fingerprint():
    """Changes when an expert moves."""
    weights = (p for name, p in probes.model().named_parameters() if ".w2_" in name and p.dim() > 1)
    return [p.data.view(torch.uint8).flatten(1)[:, :64].tolist() for p in weights]


def kernel_names():
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as trace:
        probes.generate(3, 16, 4)
        torch.cuda.synchronize()
    return " ".join({event.name() for event in trace.profiler.kineto_results.events()})


def sleep_and_wake():
    probes.llm.sleep(level=1)
    probes.llm.wake_up()
    return probes.logprobs()


def reload(folder):
    probes.llm.collective_rpc("reload_weights", kwargs={"weights_path": str(folder)})
    return probes.logprobs()


def describe_an_image():
    from PIL import Image
    from vllm import SamplingParams

    chunk = {"type": "image", "image": Image.linear_gradient("L").convert("RGB"), "uuid": None}
    prompt = {"prompt_token_ids": [5, 2], "multi_modal_data": {"vision_chunk": [chunk]}}
    sampling = SamplingParams(temperature=0, max_tokens=3, logprobs=0, ignore_eos=True)
    answer = probes.llm.generate(prompt, sampling, use_tqdm=False)[0].outputs[0]
    return [table[token].logprob for token, table in zip(answer.token_ids, answer.logprobs, strict=True)]


def decode_kernels(batch):
    probes.warm_up(batch, 1)
    return " ".join(probes._launches(batch, 1, 4, 0))


def has_blocks():
    """Whether this card takes one launch without tables."""
    return torch.cuda.is_available() and any(c in torch.cuda.get_device_name() for c in ("H100 80GB", "H200"))


def _start_reading(folder, options):
    probes.start(folder, probes.FOR_A_REAL_MODEL | options)
    probes.read("\n".join(topics.topics.values()), 32768)


def perplexity(folder, options):
    """Starts a trained model, and scores 32,736 tokens."""
    _start_reading(folder, options)
    return results.perplexity(probes.logprobs())


def perplexity_in_decode(folder):
    """Of the same tokens, each in a step of its own. vLLM is told which to choose."""
    _start_reading(folder, {"max_num_seqs": 1, "enable_trace_replay": True})
    scored = []
    for start in range(0, len(probes.text), probes.PASSAGE_TOKENS):
        first, *rest = probes.text[start : start + probes.PASSAGE_TOKENS]
        (request,) = probes._answer([[first]], len(rest), logprobs=0, trace_decode_token_ids=rest)
        tables = request.outputs[0].logprobs
        scored.append([(token, table[token].logprob) for token, table in zip(rest, tables, strict=True)])
    return results.perplexity({"prefill": scored})
