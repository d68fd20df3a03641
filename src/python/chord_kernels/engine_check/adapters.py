"""Writes a random LoRA adapter for a generated model's routed experts, as PEFT saves one."""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file

from chord_kernels.engine_check.checkpoint import Model, normal

RANK = 16


def write(model: Model, folder: Path, seed: int, device: str = "cuda") -> None:
    """Its products are as large as the weights' own, so that leaving one out shows."""
    shapes = dict.fromkeys(("gate_proj", "up_proj"), (model.width, model.hidden))
    shapes["down_proj"] = model.hidden, model.width
    torch.manual_seed(seed)
    tensors = {}
    with torch.device(device):
        for layer in range(1, 1 + model.layers):
            for projection, (n, k) in shapes.items():
                for name, shape in (("lora_A", (RANK, k)), ("lora_B", (n, RANK))):
                    for expert, tensor in enumerate(normal(model.experts, *shape).to(model.dtype).cpu()):
                        module = f"base_model.model.model.layers.{layer}.mlp.experts.{expert}.{projection}"
                        tensors[f"{module}.{name}.weight"] = tensor
    folder.mkdir(parents=True)
    save_file(tensors, folder / "adapter_model.safetensors")
    config = {
        "peft_type": "LORA",
        "r": RANK,
        "lora_alpha": RANK,
        "target_modules": list(shapes),
        "bias": "none",
    }
    (folder / "adapter_config.json").write_text(json.dumps(config, indent=1))
