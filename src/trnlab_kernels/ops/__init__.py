"""The kernels as functions of torch tensors, on a Neuron device or, with the simulator installed, on the CPU."""

from trnlab_kernels.ops.attention import sd_attention
from trnlab_kernels.ops.embedding_bag import quantize_4bit_rowwise, sparse_lengths_weighted_sum_4bit
from trnlab_kernels.ops.encoder import attn_block, gated_mlp_ln, ln, mlp_ln, res_ln
from trnlab_kernels.ops.top_p import top_p_pivot, top_p_renorm
from trnlab_kernels.ops.vocab_mask import get_masked_input_and_mask

__all__ = [
    "attn_block",
    "gated_mlp_ln",
    "get_masked_input_and_mask",
    "ln",
    "mlp_ln",
    "quantize_4bit_rowwise",
    "res_ln",
    "sd_attention",
    "sparse_lengths_weighted_sum_4bit",
    "top_p_pivot",
    "top_p_renorm",
]
