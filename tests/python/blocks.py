"""A generated MoE block on a GPU, and its reference in FP64."""

import torch

import chord_kernels as chord
import reference
from each_format import Format

KIMIS, SILU = Format(), chord.activations.silu()


def kernels_of(call):
    call()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as trace:
        call()
        torch.cuda.synchronize()
    return [event.name for event in trace.events() if event.device_type.name == "CUDA"]


class Block:
    """Its rows and its router are so coarse that the logits are exact in FP32, in any order of the sum."""

    def __init__(
        self, format=KIMIS, hidden=1056, width=96, shared=72, experts=40, local=8, top_k=8, biases=False,
        activation=SILU,
    ):  # fmt: skip
        hidden, width, halves = format.k_from(hidden), format.k_from(width), 1 + activation.has_gate
        self.format, self.hidden, self.top_k, self.activation = format, hidden, top_k, activation
        shapes = (halves * width, hidden), (hidden, width)
        self.sources = [format.source(local, n, k, n) for n, k in shapes]
        self.biases = [torch.randn(local, n, device="cuda") / 4 if biases else None for n, _ in shapes]
        self.w13 = format.pack(self.sources[0], bias=self.biases[0], activation=activation)
        self.w2 = format.pack(self.sources[1], bias=self.biases[1])
        step = 2.0 ** -(hidden.bit_length() // 2 + 1)
        self.router = torch.randint(-2, 3, (experts, hidden), device="cuda").mul(step).to(format.dtype)
        self.bias = torch.randint(-2, 1, (experts,), device="cuda") * 0.1
        self.shared = (self.dense(halves * shared, hidden), self.dense(hidden, shared)) if shared else None
        ids = torch.arange(experts, dtype=torch.int32, device="cuda")
        self.map = None if experts == local else torch.where(ids % 3 == 1, -1, ids % local)

    def dense(self, n, k):
        return (torch.randn(n, k, device="cuda") / k**0.5).to(self.format.dtype)

    def rows(self, tokens):
        return torch.randn(tokens, self.hidden, device="cuda").mul(4).round().div(4).to(self.format.dtype)

    def logits(self, x):
        return (x.double() @ self.router.double().T).float()

    def receivers(self, x):
        ids = torch.empty(len(x), self.top_k, dtype=torch.int32, device="cuda")
        return {"topk_ids": ids, "topk_weights": torch.empty_like(ids, dtype=torch.float32)}

    def run(self, x, **options):
        """The output, the ids and the weights."""
        routes = self.receivers(x)
        options = {"shared": self.shared, "prefer_one_launch": True} | routes | options
        return chord.moe_block(
            x, self.w13, self.w2, self.router, self.top_k, self.map, **options
        ), *routes.values()

    def through(self, x, gate_up, down, biases=(0, 0)):
        between = reference.activated(x.double() @ gate_up.double().T + biases[0], *self.activation.fields)
        return between @ down.double().T + biases[1]

    def shared_output(self, x):
        return 0 if self.shared is None else self.through(x, *self.shared)

    def routed(self, x, ids, weights):
        local_ids = ids if self.map is None else torch.where(ids < 0, -1, self.map[ids])
        out = torch.zeros_like(x, dtype=torch.float64)
        for expert in local_ids[local_ids >= 0].unique().tolist():
            matrices = (reference.dequantised(*(part[expert] for part in each)) for each in self.sources)
            biases = [0 if bias is None else bias[expert] for bias in self.biases]
            out += self.through(x, *matrices, biases) * (weights * (local_ids == expert)).sum(1, keepdim=True)
        return out

    def check(self, x, shared_gate=None, **rule):
        """The routes are those of `moe_from_logits`, to the bit."""
        out, ids, weights = self.run(x, shared_gate=shared_gate, **rule)
        routes = self.receivers(x)
        chord.moe_from_logits(x, self.w13, self.w2, self.logits(x), self.top_k, self.map, **routes, **rule)
        assert torch.equal(ids, routes["topk_ids"])
        assert torch.equal(weights, routes["topk_weights"])
        weight = 1 if shared_gate is None else (x.double() @ shared_gate.double().T).sigmoid()
        self.format.check_layer(out, self.routed(x, ids, weights) + weight * self.shared_output(x))
        return out

    def differences_under_load(self, calls):
        """How many outputs differ from the first, while two other streams run GEMMs on every SM."""
        x, square = self.rows(4), self.dense(4096, 4096)
        wanted, streams = self.run(x)[0], [torch.cuda.Stream() for _ in range(2)]
        differences = torch.zeros((), dtype=torch.int64, device="cuda")
        for _ in range(calls // 10):
            for stream in streams:
                with torch.cuda.stream(stream):
                    square @ square
            differences += (torch.stack([self.run(x)[0] for _ in range(10)]) != wanted).any()
        torch.cuda.synchronize()
        return differences.item()
