from chord_kernels.serving.forward import humming_forward
from chord_kernels.serving.inputs import may_process_input, may_quant_input

__all__ = ["humming_forward", "may_process_input", "may_quant_input"]
