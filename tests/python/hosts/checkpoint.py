"""A generated MoE layer in INT4, and batches for it."""

import torch

import reference

PREFIX = "model.layers.1.mlp.experts"
TOP_K = 8


def quantization_config(**changes):
    weights = {
        "num_bits": 4,
        "type": "int",
        "strategy": "group",
        "group_size": 32,
        "symmetric": True,
        "actorder": None,
        "dynamic": False,
        "observer": "minmax",
    }
    targets = changes.pop("targets", ["Linear"])
    return {
        "quant_method": "compressed-tensors",
        "format": changes.pop("format", "pack-quantized"),
        "ignore": ["lm_head", "re:.*self_attn.*", "re:.*shared_experts.*"],
        "config_groups": {
            "group_0": {"targets": targets, "input_activations": None, "weights": weights | changes}
        },
    }


def gptq_config(**changes):
    return {"quant_method": "gptq", "bits": 4, "group_size": 128, "sym": True, "desc_act": False} | changes


def awq_config(**changes):
    return {
        "quant_method": "awq",
        "bits": 4,
        "group_size": 128,
        "zero_point": True,
        "version": "gemm",
    } | changes


def auto_round_config(packing, sym):
    settings = {"bits": 4, "group_size": 128, "sym": sym}
    return {"quant_method": "auto-round", "packing_format": f"auto_round:{packing}"} | settings


def _awq_words(values):
    """[N, X] to [X, N / 8]."""
    return reference.words_of(values.T.unflatten(1, (-1, 8))[..., [0, 2, 4, 6, 1, 3, 5, 7]].flatten(1))


class Checkpoint:
    """The experts of one expert-parallel rank: Kimi's at EP8 on a GPU, and small ones on a CPU."""

    def __init__(
        self,
        device,
        least_code=0,
        shape=None,
        group=32,
        seed=0,
        ranks=8,
        rank=1,
        dtype=torch.bfloat16,
        zeros=False,
    ):
        self.device, self.ranks, self.rank, self.dtype = device, ranks, rank, dtype
        usual = (384, 7168, 2048) if device == "cuda" else (32, 256, 128)
        self.experts, self.hidden, self.width = shape or usual
        self.local = self.experts // self.ranks
        self.w13, self.w2 = (
            reference.random_weights(self.local, n, k, device, seed + offset, group, least_code, dtype, zeros)
            for offset, n, k in ((1, 2 * self.width, self.hidden), (2, self.hidden, self.width))
        )

    def _stored(self, **forms):
        """(parameter, shard, global expert, tensor), as a model's loader meets them.

        `forms` names the words, the scales and the zero points, and says how each is stored.
        """
        for expert in range(self.local):
            for (name, store), w13, w2 in zip(forms.items(), self.w13, self.w2, strict=False):
                gate, up = w13[expert].chunk(2)
                for sublayer, shard, tensor in (
                    ("w13", "w1", gate),
                    ("w13", "w3", up),
                    ("w2", "w2", w2[expert]),
                ):
                    yield (
                        f"{sublayer}_{name}",
                        shard,
                        self.rank * self.local + expert,
                        store(tensor).contiguous(),
                    )

    def tensors(self):
        return self._stored(
            weight_packed=torch.asarray,
            weight_scale=torch.asarray,
            weight_zero_point=lambda zeros: reference.words_of(zeros.T).T,
        )

    def gptq_tensors(self, offset=1):
        """GPTQ's first format takes 1 off each zero point, a word at a time."""
        return self._stored(
            qweight=torch.t,
            scales=torch.t,
            qzeros=lambda zeros: reference.words_of(zeros.T) - offset * 0x11111111,
        )

    def awq_tensors(self):
        return self._stored(
            qweight=lambda words: _awq_words(reference.codes_of(words)), scales=torch.t, qzeros=_awq_words
        )

    def batch(self, tokens, top_k=TOP_K):
        x = torch.randn(tokens, self.hidden, device=self.device).to(self.dtype)
        weights, ids = torch.rand(tokens, self.experts, device=self.device).topk(top_k)
        ids[0] = torch.arange(top_k) + self.rank * self.local  # never a batch with nothing to do
        return x, weights.softmax(-1), ids.int()

    def local_ids(self, ids):
        return torch.where(ids // self.local == self.rank, ids % self.local, -1)

    def check(self, out, x, weights, ids):
        # A last bit of the hidden activations may differ, which the down projection spreads over the row.
        reference.assert_close(out, reference.moe(x, self.w13, self.w2, self.local_ids(ids), weights), 2**-5)
