"""The custom ops `torch.ops.trnlab_kernels.*`. Each is one launch of the kernel of its name, and nothing more."""

import importlib.util
from collections.abc import Callable

import torch
from torch import Tensor

from trnlab_kernels.ops.launch import load_kernel


def _shaped_like_x(x: Tensor, *_: object) -> Tensor:
    return torch.empty_like(x)


def _custom_op(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Register an op with its shape function. Only torch-neuronx's own registration lowers to a Neuron device."""
    name = f"trnlab_kernels::{function.__name__}"
    if importlib.util.find_spec("torch_neuronx"):
        from torch_neuronx import nki_op

        op: Callable[..., Tensor] = nki_op(name, mutates_args={}, fake_fn=_shaped_like_x)(function)
        return op
    definition = torch.library.custom_op(name, function, mutates_args=())
    definition.register_fake(_shaped_like_x)
    return definition


@_custom_op
def ln(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return load_kernel("encoder.norm", "ln")(x, weight, bias, eps)


@_custom_op
def res_ln(x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return load_kernel("encoder.norm", "res_ln")(x, residual, weight, bias, eps)


@_custom_op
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


@_custom_op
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


@_custom_op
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
