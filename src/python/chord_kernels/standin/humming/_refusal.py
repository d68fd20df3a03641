from typing import NoReturn


def refuse(what: str) -> NoReturn:
    raise ValueError(
        f"chord cannot serve {what}. It serves compressed-tensors MoE layers with symmetric INT4 weights "
        "and BF16 activations; install humming-kernels for others"
    )
