"""The kernels as functions of torch tensors, on a Neuron device or, with the simulator installed, on the CPU."""

from trnlab_kernels.ops.attention import sd_attention
from trnlab_kernels.ops.vocab_mask import get_masked_input_and_mask

__all__ = ["get_masked_input_and_mask", "sd_attention"]
