"""Variations of the engine check's checkpoint, for the tests that start a real vLLM."""

import json
import shutil

import torch
from safetensors.torch import load_file, save_file

import reference
from chord_kernels.engine_check import checkpoint

SMALL = checkpoint.Model(experts=32, width=256, layers=2, hidden=2048)
DEEP = checkpoint.Model(experts=64, width=1024, layers=60, hidden=2048)


def derive(source, target, edit_config, edit_tensors=None):
    shutil.copytree(source, target)
    config = json.loads((target / "config.json").read_text())
    (target / "config.json").write_text(json.dumps(edit_config(config) or config))
    for file in target.glob("*.safetensors") if edit_tensors else []:
        save_file(edit_tensors(load_file(source / file.name)), file)


def _group(config):
    return config["quantization_config"]["config_groups"]["group_0"]


def top_k_22(source, target):
    derive(source, target, lambda config: config.update(num_experts_per_tok=22))


def asymmetric(source, target):
    """The same weights, with every zero point at 8."""

    def add_zeros(tensors):
        eights = 0x88888888 - (1 << 32)
        return tensors | {
            name.replace("scale", "zero_point"): torch.full(
                (len(t) // 8, t.shape[1]), eights, dtype=torch.int32
            )
            for name, t in tensors.items()
            if name.endswith("weight_scale")
        }

    derive(source, target, lambda config: _group(config)["weights"].update(symmetric=False), add_zeros)


def int8(source, target):
    """The same weights, in wider codes."""

    def widen(tensors):
        return {
            name: (reference.codes_of(t) + 120).to(torch.uint8).view(torch.int32) if "packed" in name else t
            for name, t in tensors.items()
        }

    derive(source, target, lambda config: _group(config)["weights"].update(num_bits=8), widen)


def without_experts(source, target):
    def zero(tensors):
        return {name: t * 0 if name.endswith("down_proj.weight_scale") else t for name, t in tensors.items()}

    derive(source, target, lambda config: None, zero)


def regex_targets(source, target):
    derive(source, target, lambda config: _group(config).update(targets=[r"re:.*mlp\.experts\..*"]))


def with_vision(source, target):
    """Kimi K2.5, whose `ignore` does not list its BF16 vision tower."""

    def wrap(config):
        return {
            "architectures": ["KimiK25ForConditionalGeneration"], "model_type": "kimi_k25",
            "dtype": "bfloat16", "text_config": config, "vision_config": {"num_hidden_layers": 1},
            "quantization_config": config["quantization_config"], "image_token_id": 2,
            "tie_word_embeddings": False, "use_unified_vision_chunk": True,
        }  # fmt: skip

    derive(source, target, wrap, lambda tensors: {f"language_model.{name}": t for name, t in tensors.items()})
    block = "vision_tower.encoder.blocks.0."
    shapes = {
        block + "mlp.fc0": (4304, 1152), block + "mlp.fc1": (1152, 4304), block + "wqkv": (3456, 1152),
        block + "wo": (1152, 1152), block + "norm0": (1152,), block + "norm1": (1152,),
        "vision_tower.encoder.final_layernorm": (1152,), "vision_tower.patch_embed.proj": (1152, 3, 14, 14),
        "mm_projector.pre_norm": (1152,), "mm_projector.proj.0": (4608, 4608),
        "mm_projector.proj.2": (SMALL.hidden, 4608),
    }  # fmt: skip
    tensors = {"vision_tower.patch_embed.pos_emb.weight": torch.randn(64, 64, 1152)}
    for name, shape in shapes.items():
        tensors |= {f"{name}.weight": torch.randn(shape), f"{name}.bias": torch.randn(shape[0])}
    save_file({name: (t / 40).bfloat16() for name, t in tensors.items()}, target / "model-vision.safetensors")
    media = {
        "patch_size": 14, "merge_kernel_size": 2, "temporal_merge_kernel_size": 4, "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3, "in_patch_limit": 4096, "in_patch_limit_each_frame": 1024,
        "in_patch_limit_video": None, "patch_limit_on_one_side": 512, "fixed_output_tokens": None,
    }  # fmt: skip
    (target / "preprocessor_config.json").write_text(json.dumps({"media_proc_cfg": media}))


def _shorten_context(config):
    """In sleep mode, vLLM keeps what it took to compute a long rotary table: more than a narrow layer."""
    config["max_position_embeddings"] = 4096
    config["rope_scaling"]["factor"] = 1.0


def write_all(folder, device="cuda"):
    checkpoint.write(SMALL, folder / "small", device=device)
    checkpoint.write(SMALL, folder / "other", seed=1, device=device)
    checkpoint.write_description(DEEP, folder / "long")
    derive(folder / "long", folder / "deep", _shorten_context)
    for variation in (top_k_22, asymmetric, int8, regex_targets, with_vision):
        variation(folder / "small", folder / variation.__name__)
