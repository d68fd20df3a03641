"""A layer after its first load: reloads, offloading and EPLB, each by vLLM's own code."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch

from hosts.checkpoint import Checkpoint, gptq_config
from hosts.environment import DEVICE
from hosts.vllm_layers import all_to_all, captured, check, create_layer, fill, forward, held_bytes, load_layer

SHAPE = 32, 256, 128
MODEL_CONFIG = SimpleNamespace(dtype=torch.bfloat16, hf_config=SimpleNamespace(), quantization=None)


def addresses(layer):
    return [parameter.untyped_storage().data_ptr() for parameter in layer.parameters()]


def test_packing_reuses_the_checkpoints_memory():
    checkpoint = Checkpoint(DEVICE, shape=SHAPE)
    layer = create_layer(checkpoint)
    before = addresses(layer), held_bytes(layer)
    fill(layer, checkpoint.tensors())
    layer.quant_method.process_weights_after_loading(layer)
    assert (addresses(layer), held_bytes(layer)) == before


@pytest.mark.parametrize("quantization", [None, "humming"])
@pytest.mark.parametrize("mode", ["layerwise", "direct"])
def test_a_reload_reaches_a_graph_that_was_captured_before(mode, quantization, monkeypatch):
    from vllm.model_executor.model_loader import reload, utils

    monkeypatch.setenv("VLLM_RELOAD_MODE", mode)
    monkeypatch.setattr(utils, "maybe_retie_word_embeddings", lambda *_: None)
    old, new = (Checkpoint(DEVICE, shape=SHAPE, seed=seed) for seed in (0, 5))
    layer, device = create_layer(old, quantization=quantization), torch.device(DEVICE)
    model = torch.nn.Sequential(layer)
    with device:
        reload.record_metadata_for_reloading(model)
    fill(layer, old.tensors())
    utils.process_weights_after_loading(model, MODEL_CONFIG, device)
    before, batch = (addresses(layer), held_bytes(layer)), old.batch(7)
    assert before[1] <= 1.01 * (layer.w13_weight_packed.numel() + layer.w2_weight_packed.numel())
    replay = captured(lambda: forward(layer, *batch))

    for checkpoint in (new, old):
        reload.start_reload(model)
        fill(layer, checkpoint.tensors())
        reload.finish_reload(model, MODEL_CONFIG, device)
        assert (addresses(layer), held_bytes(layer)) == before
        checkpoint.check(replay(), *batch)


@pytest.mark.parametrize("moved", [["w13_weight_packed"], ["w2_weight_scale"], None])
def test_parameters_that_an_offloader_has_moved_are_packed(moved):
    checkpoint = Checkpoint(DEVICE, shape=SHAPE)
    layer = create_layer(checkpoint)
    for name, parameter in layer.named_parameters():
        if moved is None or name in moved:
            parameter.data = parameter.data.clone()
    fill(layer, checkpoint.tensors())
    layer.quant_method.process_weights_after_loading(layer)
    assert held_bytes(layer) <= 1.01 * (layer.w13_weight_packed.numel() + layer.w2_weight_packed.numel())
    layer.w13_weight_packed.data = layer.w13_weight_packed.data.clone()  # as a prefetch does, between calls
    check(layer, checkpoint)


class HandedBack(Exception):
    pass


def refuse_to_process(layer):
    raise HandedBack


def test_a_scale_that_chord_cannot_hold_gives_vllm_its_layer_back(log):
    checkpoint = Checkpoint(DEVICE, shape=SHAPE)
    checkpoint.w2[1][3, 2, 1] = torch.inf
    layer = create_layer(checkpoint)
    fill(layer, checkpoint.tensors())
    loader = layer.quant_method.loader
    loader.process_weights_after_loading = refuse_to_process
    with pytest.raises(HandedBack):
        layer.quant_method.process_weights_after_loading(layer)
    assert layer.quant_method is loader
    assert "scales[3, 2, 1] is inf" in log()[0]
    for prefix, (words, scale) in (("w13", checkpoint.w13), ("w2", checkpoint.w2)):
        assert torch.equal(getattr(layer, f"{prefix}_weight_packed"), words)
        assert torch.equal(getattr(layer, f"{prefix}_weight_scale"), scale)


def test_a_bias_that_a_gptq_checkpoint_turns_out_to_hold_gives_vllm_its_layer_back(log):
    checkpoint = Checkpoint(DEVICE, shape=SHAPE, group=128)
    layer = create_layer(checkpoint, gptq_config())
    fill(layer, [*checkpoint.gptq_tensors(), ("w2_bias", "w2", checkpoint.local, torch.ones(256))])
    layer.quant_method.loader.process_weights_after_loading = refuse_to_process
    with pytest.raises(HandedBack):
        layer.quant_method.process_weights_after_loading(layer)
    assert log() == ["chord leaves an MoE layer to vLLM: it has a bias"]


@pytest.mark.parametrize(
    "parallel", [{"enable_eplb": True}, all_to_all("deepep_high_throughput"), all_to_all("deepep_v2")]
)
def test_one_rank_never_leaves_chord_alone(parallel):
    checkpoint = Checkpoint(DEVICE, shape=SHAPE)
    checkpoint.w2[1][3, 2, 1] = torch.inf
    with pytest.raises(ValueError, match=r"scales\[3, 2, 1\] is inf.*all ranks must run the same"):
        load_layer(checkpoint, parallel=parallel)


def test_packed_weights_are_not_saved(tmp_path):
    from vllm.model_executor.model_loader import ShardedStateLoader, TensorizerLoader

    model = torch.nn.Sequential(load_layer(Checkpoint(DEVICE, shape=SHAPE)))
    with pytest.raises(ValueError, match=r"cannot be saved.*CHORD_DISABLE=1"):
        ShardedStateLoader.save_model(model, str(tmp_path))
    with pytest.raises(ValueError, match="cannot be saved"):
        TensorizerLoader.save_model(model, {"tensorizer_dir": str(tmp_path)}, MODEL_CONFIG)
    assert not list(tmp_path.iterdir())
    ShardedStateLoader.save_model(torch.nn.Linear(1, 1), str(tmp_path))
    assert list(tmp_path.iterdir())


def test_the_weight_caches_refusal_names_chord():
    protocol = pytest.importorskip("vllm.preload.protocol", reason="vLLM 0.35 has it elsewhere")
    with pytest.raises(ValueError, match="chord's packed weights cannot be shared"):
        protocol.check_ipc_quant_support(create_layer(Checkpoint(DEVICE, shape=SHAPE)))


class Wire:
    """One rank's end of EPLB's transport, between threads."""

    needs_recv_rows = False

    def __init__(self, rank, mail, barrier):
        self.rank, self.mail, self.barrier, self.wanted = rank, mail, barrier, []

    def set_transfer_context(self, *context):
        pass

    def add_send(self, tensors, dst_rank, expert_id):
        self.mail[self.rank, dst_rank, expert_id] = [tensor.clone() for tensor in tensors]

    def add_recv(self, tensors, src_rank, expert_id):
        self.wanted.append((tensors, (src_rank, self.rank, expert_id)))

    def execute(self):
        self.barrier.wait(timeout=60)
        for tensors, key in self.wanted:
            for tensor, sent in zip(tensors, self.mail[key], strict=True):
                tensor.copy_(sent)


@pytest.mark.parametrize("quantization", [None, "humming"])
def test_eplb_moves_experts_within_and_between_ranks(quantization):
    from vllm.distributed.eplb.rebalance_execute import rearrange_expert_weights_inplace

    shares = [Checkpoint(DEVICE, shape=SHAPE, ranks=2, rank=rank, seed=9 * rank) for rank in range(2)]
    layers = [load_layer(s, parallel={"enable_eplb": True}, quantization=quantization) for s in shares]
    batch = shares[0].batch(7)
    replays = [captured(lambda layer=layer: forward(layer, *batch)) for layer in layers]
    old = torch.arange(32)
    new = torch.randperm(32, generator=torch.Generator().manual_seed(0))
    new[5] = new[20]  # a replica
    mail, barrier = {}, threading.Barrier(2)

    def rearrange(rank):
        weights = layers[rank].get_expert_weights()
        buffers = [torch.empty_like(weight) for weight in weights]
        group = SimpleNamespace(size=lambda: 2, rank=lambda: rank)
        wire = Wire(rank, mail, barrier)
        rearrange_expert_weights_inplace(old[None], new[None], [weights], buffers, group, wire)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(rearrange, range(2)))
    assert mail

    everything = {name: [torch.cat(pair) for pair in zip(*(getattr(s, name) for s in shares), strict=True)]
                  for name in ("w13", "w2")}  # fmt: skip
    for share, replay, experts in zip(shares, replays, new.chunk(2), strict=True):
        for name, tensors in everything.items():
            setattr(share, name, [tensor[experts] for tensor in tensors])
        share.check(replay(), *batch)


def check_reload(layer, tensors, old, new, mode, monkeypatch):
    """Loads one checkpoint into a new layer, and then another. `tensors` gives a checkpoint's."""
    from vllm.model_executor.model_loader import reload, utils

    monkeypatch.setenv("VLLM_RELOAD_MODE", mode)
    monkeypatch.setattr(utils, "maybe_retie_word_embeddings", lambda *_: None)
    model, device = torch.nn.Sequential(layer), torch.device(DEVICE)
    with device:
        reload.record_metadata_for_reloading(model)
    fill(layer, tensors(old))
    utils.process_weights_after_loading(model, MODEL_CONFIG, device)
    before, batch = addresses(layer), old.batch(7)
    reload.start_reload(model)
    fill(layer, tensors(new))
    reload.finish_reload(model, MODEL_CONFIG, device)
    assert addresses(layer) == before
    new.check(forward(layer, *batch), *batch)
