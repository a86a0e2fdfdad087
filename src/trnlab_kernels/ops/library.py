"""The kernels as the custom ops `torch.ops.trnlab_kernels.*`. Each is one launch of the kernel of its name.

An op can be called directly, so each checks its own arguments. None reads a value: a row that the kernel cannot
compute is NaN.
"""

import torch
from torch import Tensor

from trnlab_kernels.ops import bags, forms, probabilities
from trnlab_kernels.ops.launch import kernel_op, load_kernel


def _like_first(first: Tensor, *_: object) -> Tensor:
    return first.new_empty(first.shape)


def _bfloat16_like_x(x: Tensor, *_: object) -> Tensor:
    return x.new_empty(x.shape, dtype=torch.bfloat16)


def _two_columns(probs: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    return probs.new_empty((probs.shape[0], 1)), probs.new_empty((probs.shape[0], 1))


def _indices_and_flags(words: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    return words.new_empty(words.shape[0], dtype=torch.int32), words.new_empty(words.shape[0], dtype=torch.uint8)


def _row_for_each_bag(table: Tensor, weights: Tensor, indices: Tensor, lengths: Tensor, *_: object) -> Tensor:
    return table.new_empty((lengths.shape[0], forms.row_width(table)), dtype=torch.float32)


@kernel_op(forms.sd_attention, _like_first)
def sd_attention(q: Tensor, k: Tensor, v: Tensor, scale: float, tfloat32: bool) -> Tensor:
    return load_kernel("attention", "sd_attention")(q, k, v, scale, tfloat32)


@kernel_op(forms.top_p_pivot, _two_columns)
def top_p_pivot(probs: Tensor, top_p: Tensor, init_pivots: Tensor | None = None) -> tuple[Tensor, Tensor]:
    return probabilities.find_pivots(load_kernel("top_p", "top_p_pivot"), probs, top_p, init_pivots)


@kernel_op(forms.top_p_renorm, _like_first)
def top_p_renorm(probs: Tensor, pivot: Tensor, lsum: Tensor) -> Tensor:
    return probabilities.renormalise(load_kernel("top_p", "top_p_renorm"), probs, pivot, lsum)


@kernel_op(forms.get_masked_input_and_mask, _indices_and_flags)
def get_masked_input_and_mask(
    words: Tensor, org_start: int, org_end: int, padding: int, added_start: int, added_end: int
) -> tuple[Tensor, Tensor]:
    kernel = load_kernel("vocab_mask", "get_masked_input_and_mask")
    return kernel(words, org_start, org_end, padding, added_start, added_end)


@kernel_op(forms.sparse_lengths_weighted_sum_4bit, _row_for_each_bag)
def sparse_lengths_weighted_sum_4bit(
    table: Tensor, weights: Tensor, indices: Tensor, lengths: Tensor, accumulate: str, padded: bool
) -> Tensor:
    kernel = load_kernel("embedding_bag", "embedding_bag_4bit")
    return bags.sum_bags(kernel, table, weights, indices, lengths, accumulate, padded)


@kernel_op(forms.ln, _bfloat16_like_x)
def ln(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return load_kernel("encoder.norm", "ln")(x, weight, bias, eps)


@kernel_op(forms.res_ln, _bfloat16_like_x)
def res_ln(x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return load_kernel("encoder.norm", "res_ln")(x, residual, weight, bias, eps)


@kernel_op(forms.mlp_ln, _bfloat16_like_x)
def mlp_ln(
    x: Tensor,
    up_weight: Tensor,
    up_bias: Tensor,
    down_weight: Tensor,
    down_bias: Tensor,
    norm_weight: Tensor,
    norm_bias: Tensor,
    eps: float,
    tanh_gelu: bool,
) -> Tensor:
    kernel = load_kernel("encoder.mlp", "mlp_ln")
    return kernel(x, up_weight, up_bias, down_weight, down_bias, norm_weight, norm_bias, eps, tanh_gelu)


@kernel_op(forms.gated_mlp_ln, _bfloat16_like_x)
def gated_mlp_ln(
    x: Tensor,
    gate_weight: Tensor,
    up_weight: Tensor,
    down_weight: Tensor,
    down_bias: Tensor,
    norm_weight: Tensor,
    norm_bias: Tensor,
    eps: float,
    tanh_gelu: bool,
) -> Tensor:
    kernel = load_kernel("encoder.mlp", "gated_mlp_ln")
    return kernel(x, gate_weight, up_weight, down_weight, down_bias, norm_weight, norm_bias, eps, tanh_gelu)


@kernel_op(forms.attn_block, _bfloat16_like_x)
def attn_block(
    x: Tensor,
    mask: Tensor,
    q_weight: Tensor,
    q_bias: Tensor,
    k_weight: Tensor,
    k_bias: Tensor,
    v_weight: Tensor,
    v_bias: Tensor,
    o_weight: Tensor,
    o_bias: Tensor,
    heads: int,
    cos: Tensor | None,
    sin: Tensor | None,
) -> Tensor:
    kernel = load_kernel("encoder.attention", "attn_block")
    return kernel(x, mask, q_weight, q_bias, k_weight, k_bias, v_weight, v_bias, o_weight, o_bias, heads, cos, sin)
