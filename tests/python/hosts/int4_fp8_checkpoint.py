"""A small generated MoE layer in INT4 that runs with FP8 rows, in each form that the engines load."""

import torch

import reference
from hosts.checkpoint import Checkpoint, quantization_config
from hosts.environment import DEVICE
from installed import skip_unless_served


def _asking_for_fp8():
    config = quantization_config(group_size=128)
    rows = {"num_bits": 8, "type": "float", "strategy": "token", "dynamic": True, "symmetric": True}
    config["config_groups"]["group_0"]["input_activations"] = rows
    return config


ASKING = {"compressed-tensors": _asking_for_fp8(), "w4afp8": {"quant_method": "w4afp8"}}


class Int4Fp8Checkpoint(Checkpoint):
    """A form is one of ASKING, or "kimi", which is in FP8 only at the user's wish."""

    def __init__(self, form, **options):
        group = 128 if form in ASKING else 32
        skip_unless_served(activations="fp8", group_size=group)
        super().__init__(DEVICE, group=group, **{"shape": (32, 512, 256)} | options)
        self.form, self.config = form, ASKING.get(form, quantization_config())

    def tensors(self):
        if self.form != "w4afp8":
            return super().tensors()

        def signed(words):
            return reference.words_of(reference.codes_of(words) - 8 & 15).view(torch.int8)

        stored = list(self._stored(weight=signed, weight_scale_inv=torch.Tensor.float))
        scale = torch.tensor([0.03], device=DEVICE).bfloat16()
        inputs = [
            (f"{name}_scale".replace("weight", "input"), *place, scale)
            for name, *place, _ in stored
            if name.endswith("weight")
        ]
        return stored + inputs

    def check(self, out, x, weights, ids):
        rounded = [(words, scale.float()) for words, scale in (self.w13, self.w2)]
        want = reference.general_moe(x, *rounded, self.local_ids(ids), weights, fp8=True)
        reference.assert_rows_close(out, want, 2**-4)
