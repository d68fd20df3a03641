"""A small generated MoE layer in each FP4 form that vLLM loads."""

import copy

import torch

import reference
from hosts.checkpoint import Checkpoint, auto_round_config, quantization_config

_FLOATS = {"type": "float", "dynamic": False}


def with_inputs(config, **rows):
    config = copy.deepcopy(config)
    config["config_groups"]["group_0"]["input_activations"] = dict(
        rows, type="float", strategy="group", dynamic=True
    )
    return config


# The config, the format, and the names of the codes, the scales and the global scale.
FORMS = {
    "mxfp4": ({"quant_method": "mxfp4"}, "mxfp4", ("weight", "weight_scale")),
    "compressed mxfp4": (
        quantization_config(format="mxfp4-pack-quantized", **_FLOATS),
        "mxfp4",
        ("weight_packed", "weight_scale"),
    ),
    "compressed mxfp4, W4A4": (
        with_inputs(quantization_config(format="mxfp4-pack-quantized", **_FLOATS), num_bits=4, group_size=32),
        "mxfp4",
        ("weight_packed", "weight_scale"),
    ),
    "AutoRound mxfp4": (
        auto_round_config("llm_compressor", True) | {"data_type": "mx_fp", "group_size": 32},
        "mxfp4",
        ("weight_packed", "weight_scale"),
    ),
    "modelopt nvfp4": (
        {"quant_method": "modelopt", "quant_algo": "NVFP4", "group_size": 16},
        "nvfp4",
        ("weight", "weight_scale", "weight_scale_2"),
    ),
    "compressed nvfp4": (
        quantization_config(format="nvfp4-pack-quantized", strategy="tensor_group", group_size=16, **_FLOATS),
        "nvfp4",
        ("weight_packed", "weight_scale", "weight_global_scale"),
    ),
}


class Fp4Checkpoint(Checkpoint):
    """`activation` has the fields of chord_activation. With `fp8`, the reference quantises its rows."""

    biases = (None, None)

    def __init__(self, form, device, activation=(), shape=(32, 256, 128), seed=0, fp8=False, **ranks):
        super().__init__(device, shape=shape, **ranks)
        self.config, self.format, self.names = FORMS[form]
        self.activation, self.gated, self.fp8 = activation, activation[:1] != (3,), fp8
        self.w13, self.w2 = (
            reference.random_fp4_weights(self.format, self.local, n, k, device, seed + n)
            for n, k in (((1 + self.gated) * self.width, self.hidden), (self.hidden, self.width))
        )
        for weights in (self.w2,) if self.gated else (self.w13, self.w2):
            if self.format == "nvfp4":
                weights[2][:] = weights[2][:, :1].clone()  # one tensor has one global scale

    def tensors(self):
        for expert in range(self.local):
            for name, w13, w2 in zip(self.names, self.w13, self.w2, strict=True):
                shards = zip(("w1", "w3"), w13[expert].chunk(1 + self.gated), strict=False)
                for shard, tensor in [*shards, ("w2", w2[expert])]:
                    if tensor.dtype == torch.int32:
                        tensor = tensor.view(torch.uint8)
                    elif tensor.dim() == 1:
                        tensor = 1 / tensor[0] if name == "weight_global_scale" else tensor[0]
                    yield (
                        f"{'w2' if shard == 'w2' else 'w13'}_{name}",
                        shard,
                        self.rank * self.local + expert,
                        tensor,
                    )

    def errors_in_fp8(self, out, x, weights, ids):
        """Of `out`, and of a layer that multiplies the rows as DeepEP sends them by default."""
        layer = self.w13, self.w2, self.local_ids(ids), weights, self.activation, self.biases
        exact = reference.general_moe(x, *layer).float()
        sent = reference.values_of(*reference.quantised(x, 128))
        as_sent = reference.general_moe(sent, *layer, fp8=(False, True))
        return [float((found - exact).norm() / exact.norm()) for found in (out, as_sent)]

    def check(self, out, x, weights, ids):
        want = reference.general_moe(
            x, self.w13, self.w2, self.local_ids(ids), weights, self.activation, self.biases, self.fp8
        )
        if self.fp8:
            reference.assert_rows_close(out, want, 2**-4)
        else:
            reference.assert_close(out, want, 2**-6)


class GptOssCheckpoint(Fp4Checkpoint):
    """`spreads` are the standard deviations of the two projections' biases."""

    def __init__(self, device, limit, spreads, **options):
        super().__init__("mxfp4", device, (0, limit, 0, 1.702, 1), **options)
        self.biases = [
            torch.randn(self.local, n, device=device).bfloat16() * spread
            for n, spread in zip((2 * self.width, self.hidden), spreads, strict=True)
        ]

    def stacks(self, bias_name):
        """(parameter, this rank's experts), with the gate and up rows alternating."""
        for prefix, (words, scale), bias in zip(("w13", "w2"), (self.w13, self.w2), self.biases, strict=True):
            tensors = {"weight": words.view(torch.uint8), "weight_scale": scale, bias_name: bias}
            for name, tensor in tensors.items():
                stored = torch.stack(tensor.chunk(2, 1), 2).flatten(1, 2) if prefix == "w13" else tensor
                yield f"{prefix}_{name}", stored
