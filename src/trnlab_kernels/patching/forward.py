"""What a patched layer computes, whatever its layout. All of it traces under `torch.compile` with no break."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from trnlab_kernels.ops import encoder as ops

_HIDDEN_BELOW = -1000.0
"""An additive mask hides a key with any value below this. Models use -10,000, their type's minimum or -inf."""


class Parts(NamedTuple):
    """A layer's modules, by role."""

    attention: Any
    qkv: tuple[Any, ...]
    """Three projections, or one whose rows are Q, then K, then V."""
    output: Any
    attention_norm: Any
    up: tuple[Any, ...]
    """Up and gate; or one projection, whose rows are up and then gate if `gated`."""
    gated: bool
    activation: Any
    down: Any
    mlp_norm: Any


class Options(NamedTuple):
    """What is settled when a layer is patched."""

    heads: int
    approximate: str
    attn_lengths: tuple[int, ...]
    has_dropout: bool


def layer_norm(norm: nn.LayerNorm, x: Tensor) -> Tensor:
    return ops.ln(x, norm.weight, norm.bias, norm.eps)


def run_layer(
    parts: Parts,
    options: Options,
    x: Tensor,
    mask: Tensor | None,
    rope: tuple[Tensor, Tensor] | None,
    stock_attention: Callable[[], Tensor],
) -> Tensor:
    if options.has_dropout and parts.attention.training:
        raise RuntimeError("a patched model is for inference and has no dropout: call model.eval()")
    if x.shape[1] in options.attn_lengths:
        (q, k, v), o = _qkv(parts), (parts.output.weight, parts.output.bias)
        attended = ops.attn_block(x, *q, *k, *v, *o, options.heads, _seen_keys(mask, x), rope)
    else:
        _report_stock_attention(operator.index(x.shape[1]), options.attn_lengths)
        attended = stock_attention()
    norm = parts.attention_norm
    return _feed_forward(parts, ops.res_ln(attended, x, norm.weight, norm.bias, norm.eps), options.approximate)


def refuse_arguments(**arguments: Any) -> None:
    """These arguments of a stock layer change what it computes or returns, so ignoring one would be wrong."""
    for name, value in arguments.items():
        if value is not None and value is not False:
            raise ValueError(f"a patched model does not support {name}")


def _qkv(parts: Parts) -> list[tuple[Tensor, Tensor]]:
    if len(parts.qkv) == 1:
        return list(zip(parts.qkv[0].weight.chunk(3), parts.qkv[0].bias.chunk(3), strict=True))
    return [(projection.weight, projection.bias) for projection in parts.qkv]


def _feed_forward(parts: Parts, x: Tensor, approximate: str) -> Tensor:
    norm = parts.mlp_norm
    rest = (parts.down.weight, parts.down.bias, norm.weight, norm.bias, norm.eps, approximate)
    if not parts.gated:
        return ops.mlp_ln(x, parts.up[0].weight, parts.up[0].bias, *rest)
    up, gate = parts.up[0].weight.chunk(2) if len(parts.up) == 1 else (parts.up[0].weight, parts.up[1].weight)
    return ops.gated_mlp_ln(x, gate, up, *rest)


def _seen_keys(mask: Tensor | None, x: Tensor) -> Tensor | None:
    """From a layer's boolean or additive mask, (B, 1, 1 or L, L), to that of `attn_block`."""
    if mask is None:
        return None
    if not isinstance(mask, Tensor) or mask.ndim != 4 or mask.shape[1] != 1:
        raise ValueError("a patched model needs an attention mask of shape (batch, 1, 1 or length, length)")
    mask = mask.expand(x.shape[0], -1, -1, -1)[:, 0]
    if mask.shape[1] == 1 or mask.stride(1) == 0:
        mask = mask[:, 0]
    if not mask.is_floating_point():
        return mask
    seen = mask > _HIDDEN_BELOW
    if not torch.compiler.is_compiling() and (seen & (mask != 0)).any():
        raise ValueError("a patched model's attention mask can hide keys, but cannot add a bias to their scores")
    return seen


@torch.compiler.assume_constant_result
def _report_stock_attention(length: int, attn_lengths: tuple[int, ...]) -> None:
    """Under `torch.compile` this runs once, while tracing."""
    message = f"length {length} is not in attn_lengths={attn_lengths}, so stock attention runs in place of attn_block"
    warnings.warn(message, stacklevel=1)
