"""What a patched layer computes, whatever its layout. All of it traces under `torch.compile` with no break."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from trnlab_kernels.ops import encoder as ops
from trnlab_kernels.patching.masks import keys_of
from trnlab_kernels.patching.plain import Snapshot, require_unchanged

Rope = tuple[Tensor, Tensor]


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
    patched: Snapshot
    pad_to: tuple[int, ...] = ()
    """Ascending. A sequence is padded to the first of these lengths that holds it."""


class NormOptions(NamedTuple):
    patched: Snapshot
    pad_to: tuple[int, ...]


def layer_norm(norm: Any, input: Tensor) -> Tensor:
    require_unchanged(norm, norm._fused.patched, input)
    padding = _padding(input, norm._fused.pad_to)
    return _trimmed(ops.ln(ops.padded_with_mean(input, padding), norm.weight, norm.bias, norm.eps), padding)


def admit(layer: Any, x: Tensor, arguments: dict[str, Any]) -> None:
    """Raise unless the blocks compute this call. `arguments` are those that they do not implement."""
    for name, value in arguments.items():
        if value is not None and value is not False:
            raise ValueError(f"a patched model does not support {name}")
    require_unchanged(layer, layer._fused.patched, x)
    if any(module.training and _dropout_rate(module) for module in layer.modules()):
        raise RuntimeError("a patched model is for inference and has no dropout: call model.eval()")


def run_layer(
    parts: Parts,
    options: Options,
    x: Tensor,
    mask: Tensor | None,
    rope: Rope | None,
    stock_attention: Callable[[], Tensor],
) -> Tensor:
    padding = _padding(x, options.pad_to)
    x = ops.padded_with_mean(x, padding)
    if x.shape[1] in options.attn_lengths:
        attended = _attend(parts, options.heads, x, mask, rope, padding)
    else:
        _report_stock_attention(operator.index(x.shape[1]), options.attn_lengths)
        attended = stock_attention().to(x.dtype)  # autocast narrows it
    norm = parts.attention_norm
    x = ops.res_ln(attended, x, norm.weight, norm.bias, norm.eps)
    return _trimmed(_feed_forward(parts, x, options.approximate), padding)


def qkv_of(parts: Parts) -> list[tuple[Tensor, Tensor]]:
    if len(parts.qkv) == 1:
        return list(zip(parts.qkv[0].weight.chunk(3), parts.qkv[0].bias.chunk(3), strict=True))
    return [(projection.weight, projection.bias) for projection in parts.qkv]


def up_and_gate_of(parts: Parts) -> tuple[Tensor, Tensor]:
    return parts.up[0].weight.chunk(2) if len(parts.up) == 1 else (parts.up[0].weight, parts.up[1].weight)


def _dropout_rate(module: nn.Module) -> float:
    """Attention applies dropout itself, at a rate of its own or at that of a module which it does not call."""
    dropout = getattr(module, "dropout", module)
    return dropout.p if isinstance(dropout, nn.Dropout) else getattr(module, "attention_dropout", 0)


def _padding(x: Tensor, pad_to: tuple[int, ...]) -> int:
    """The tokens to add to each sequence of (B, L, H) states."""
    for length in pad_to if x.ndim == 3 else ():
        if 0 < x.shape[1] <= length:
            return length - x.shape[1]
    return 0


def _trimmed(x: Tensor, padding: int) -> Tensor:
    return x[:, : x.shape[1] - padding].contiguous() if padding else x


def _attend(parts: Parts, heads: int, x: Tensor, mask: Tensor | None, rope: Rope | None, padding: int) -> Tensor:
    """`x` has been padded, and the mask and RoPE's tables have not."""
    (q, k, v), o = qkv_of(parts), parts.output
    implementation = getattr(getattr(parts.attention, "config", None), "_attn_implementation", None)
    keys = keys_of(mask, x.shape[0], is_sdpa=implementation == "sdpa")
    if padding:
        keys = keys.padded(x, padding)
        rope = None if rope is None else (pad(rope[0], (0, 0, 0, padding)), pad(rope[1], (0, 0, 0, padding)))
    attended = ops.attn_block(x, *q, *k, *v, o.weight, o.bias, heads, keys.seen, rope)
    if keys.silent is not None:
        attended = torch.where(keys.silent, o.bias.to(x.dtype), attended)
    return attended if keys.invalid is None else attended.masked_fill(keys.invalid, torch.nan)


def _feed_forward(parts: Parts, x: Tensor, approximate: str) -> Tensor:
    norm = parts.mlp_norm
    rest = (parts.down.weight, parts.down.bias, norm.weight, norm.bias, norm.eps, approximate)
    if not parts.gated:
        return ops.mlp_ln(x, parts.up[0].weight, parts.up[0].bias, *rest)
    up, gate = up_and_gate_of(parts)
    return ops.gated_mlp_ln(x, gate, up, *rest)


@torch.compiler.assume_constant_result
def _report_stock_attention(length: int, attn_lengths: tuple[int, ...]) -> None:
    """Under `torch.compile` this runs once, while tracing."""
    message = f"length {length} is not in attn_lengths={attn_lengths}, so stock attention runs in place of attn_block"
    if any(length < listed for listed in attn_lengths):
        message += "; patch_model(model, pad=True) pads it to the next of them"
    warnings.warn(message, stacklevel=1)
