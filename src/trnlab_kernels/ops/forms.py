"""The shapes, types and numbers that each kernel takes.

The function of a kernel's name checks its arguments, and returns them in its types. None reads a tensor's values.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from trnlab_kernels.ops.checks import require_number

MAX_HIDDEN = 1024
MAX_INTERMEDIATE = 4096
MAX_HEAD_SIZE = 128
MAX_LENGTH = 2048
KEY_TILE = 128
_ATTENTION_DTYPES = (torch.float32, torch.bfloat16, torch.float16)
_MAX_ATTENTION_HEAD = 256
_MAX_VOCABULARY = 2**20
_LARGEST_ID = 2**31 - 1
ROW_TRAILER = 4
_MAX_ROW_WIDTH = 2048
_MAX_ENTRIES = 2**23
_INTEGERS = (torch.int32, torch.int64)

Arguments = tuple[Any, ...]


def sd_attention(q: Tensor, k: Tensor, v: Tensor, scale: float, tfloat32: bool) -> Arguments:
    if not q.ndim == k.ndim == v.ndim == 3 or q.shape[:2] != k.shape[:2] or v.shape != k.mT.shape:
        raise ValueError(f"sd_attention needs q (B, d, S), k (B, d, K) and v (B, K, d), not {_shapes(q, k, v)}")
    if not 1 <= q.shape[1] <= _MAX_ATTENTION_HEAD:
        raise ValueError(f"sd_attention takes head sizes d from 1 to {_MAX_ATTENTION_HEAD}, not {q.shape[1]}")
    if not q.dtype == k.dtype == v.dtype or q.dtype not in _ATTENTION_DTYPES:
        raise TypeError(
            f"sd_attention needs one dtype out of float32, bfloat16 and float16, not {q.dtype}, {k.dtype} and {v.dtype}"
        )
    require_number(scale=scale)
    if not -math.inf < scale < math.inf:
        raise ValueError(f"sd_attention needs a finite scale, not {scale}")
    if k.numel() == 0 and q.numel() > 0:
        raise ValueError(f"sd_attention needs at least one key, and has {_shapes(q, k, v)}")
    return q.contiguous(), k.contiguous(), v.contiguous(), float(scale), bool(tfloat32)


def top_p_pivot(probs: Tensor, top_p: Tensor, init_pivots: Tensor | None = None) -> Arguments:
    require_probs(probs)
    if init_pivots is not None:
        init_pivots = checked("init_pivots", init_pivots, (probs.shape[0], 3), torch.float32)
    return probs, checked("top_p", top_p, (probs.shape[0], 1), torch.float32), init_pivots


def top_p_renorm(probs: Tensor, pivot: Tensor, lsum: Tensor) -> Arguments:
    require_probs(probs)
    column = (probs.shape[0], 1)
    return probs, checked("pivot", pivot, column, torch.float32), checked("lsum", lsum, column, torch.float32)


def get_masked_input_and_mask(words: Tensor, *bounds: int) -> Arguments:
    if words.dtype != torch.int32:
        raise TypeError(f"words must be int32, not {words.dtype}")
    if words.ndim != 2 or words.shape[1] not in (1, 2):
        raise ValueError(f"words must be (N, 1), or (N, 2) for the halves of int64 ids, not {tuple(words.shape)}")
    require_bounds(*bounds)
    return words.contiguous(), *bounds


def sparse_lengths_weighted_sum_4bit(
    table: Tensor, weights: Tensor, indices: Tensor, lengths: Tensor, accumulate: str, padded: bool
) -> Arguments:
    if accumulate not in ("float16", "float32"):
        raise ValueError(f"accumulate is 'float16' or 'float32', not {accumulate!r}")
    if table.dtype != torch.uint8:
        raise TypeError(f"the table must be uint8, as quantize_4bit_rowwise returns it, not {table.dtype}")
    if table.ndim != 2 or table.shape[1] <= ROW_TRAILER:
        raise ValueError(f"the table must be (rows, D/2 + 4) with D at least 2, not {tuple(table.shape)}")
    if (width := row_width(table)) > _MAX_ROW_WIDTH or table.shape[0] > _LARGEST_ID:
        raise ValueError(f"the table is {len(table):,} x {width:,}; the limit is {_LARGEST_ID:,} x {_MAX_ROW_WIDTH:,}")
    vectors = ("weights", weights, (torch.float32,)), ("indices", indices, _INTEGERS), ("lengths", lengths, _INTEGERS)
    for name, vector, dtypes in vectors:
        if vector.dtype not in dtypes:
            raise TypeError(f"{name} must be {' or '.join(map(str, dtypes))}, not {vector.dtype}")
        if vector.ndim != 1:
            raise ValueError(f"{name} must have one axis, not shape {tuple(vector.shape)}")
    if weights.shape != indices.shape:
        raise ValueError(f"there are {len(weights):,} weights for {len(indices):,} indices")
    if indices.shape[0] > _MAX_ENTRIES:
        raise ValueError(
            f"there are {len(indices):,} indices; the limit for one call is {_MAX_ENTRIES:,}: split the batch"
        )
    return table.contiguous(), weights.contiguous(), indices, lengths, accumulate, bool(padded)


def ln(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Arguments:
    return _states(x, 2), *_norm(x, weight, bias, eps)


def res_ln(x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Arguments:
    return _states(x, 2), checked("residual", residual, tuple(x.shape)), *_norm(x, weight, bias, eps)


def mlp_ln(x: Tensor, up_weight: Tensor, up_bias: Tensor, *rest: Any) -> Arguments:
    x, shape = _states(x, 2), _inner_shape(x, up_weight)
    up = checked("up_weight", up_weight, shape), checked("up_bias", up_bias, shape[:1], torch.float32)
    return x, *up, *_down_and_norm(x, shape, *rest)


def gated_mlp_ln(x: Tensor, gate_weight: Tensor, up_weight: Tensor, *rest: Any) -> Arguments:
    x, shape = _states(x, 2), _inner_shape(x, up_weight)
    gate, up = checked("gate_weight", gate_weight, shape), checked("up_weight", up_weight, shape)
    return x, gate, up, *_down_and_norm(x, shape, *rest)


def attn_block(x: Tensor, mask: Tensor, *rest: Any) -> Arguments:
    *parameters, heads, cos, sin = rest
    x = _states(x, 3)
    batch, length, hidden = x.shape
    require_heads(hidden, heads, rotary=cos is not None)
    require_at_most("the length", length, MAX_LENGTH)
    if length % KEY_TILE:
        raise ValueError(f"the length must be a multiple of {KEY_TILE}, not {length}")
    seen = key_flags(mask, ((batch, 1, length), (batch, length, length)))
    if (cos is None) != (sin is None):
        raise ValueError("RoPE needs both cos and sin")
    if cos is not None:
        shape = (1 if cos.shape[:1] == (1,) else batch, hidden // heads, length)
        cos, sin = checked("cos", cos, shape), checked("sin", sin, shape)
    return x, seen, *projections(hidden, parameters), heads, cos, sin


def row_width(table: Tensor) -> int:
    return 2 * (table.shape[1] - ROW_TRAILER)


def checked(name: str, tensor: Tensor, shape: tuple[int, ...], dtype: torch.dtype = torch.bfloat16) -> Tensor:
    if not tensor.is_floating_point():
        raise TypeError(f"{name} must be a floating-point tensor, not {tensor.dtype}")
    if tuple(tensor.shape) != shape:
        raise ValueError(f"{name} must have shape {shape}, not {tuple(tensor.shape)}")
    return tensor.to(dtype).contiguous()


def states(x: Tensor) -> Tensor:
    if x.ndim == 0 or x.numel() == 0:
        raise ValueError(f"x must hold at least one token, but its shape is {tuple(x.shape)}")
    require_at_most("the hidden size", x.shape[-1], MAX_HIDDEN)
    return checked("x", x, tuple(x.shape))


def projections(hidden: int, parameters: list[Tensor]) -> list[Tensor]:
    """A weight and a bias for each of Q, K, V and the output."""
    laid_out = []
    for name, weight, bias in zip("qkvo", parameters[0::2], parameters[1::2], strict=True):
        laid_out.append(checked(f"{name}_weight", weight, (hidden, hidden)))
        laid_out.append(checked(f"{name}_bias", bias, (hidden,), torch.float32))
    return laid_out


def key_flags(mask: Tensor, shapes: tuple[tuple[int, ...], tuple[int, ...]]) -> Tensor:
    if mask.is_floating_point():
        raise TypeError(f"mask must be boolean or integer, not {mask.dtype}: pass `bias == 0` for an additive one")
    if tuple(mask.shape) not in shapes:
        raise ValueError(f"mask must have shape {shapes[0]} or {shapes[1]}, not {tuple(mask.shape)}")
    return (mask if mask.dtype == torch.uint8 else (mask != 0).to(torch.uint8)).contiguous()


def require_at_most(what: str, value: int, limit: int) -> None:
    if value > limit:
        raise ValueError(f"{what} is {value}, but the encoder's kernels take at most {limit}")


def require_heads(hidden: int, heads: int, rotary: bool) -> None:
    if heads < 1 or hidden % heads:
        raise ValueError(f"the hidden size, {hidden}, is not a multiple of the number of heads, {heads}")
    require_at_most("the head size", hidden // heads, MAX_HEAD_SIZE)
    if rotary and hidden // heads % 2:
        raise ValueError(f"RoPE needs an even head size, not {hidden // heads}")


def require_probs(probs: Tensor) -> None:
    if probs.dtype != torch.float32:
        raise TypeError(f"probs must be float32, not {probs.dtype}")
    if probs.ndim != 2 or not 1 <= probs.shape[1] <= _MAX_VOCABULARY:
        raise ValueError(f"probs must be (B, V) with V from 1 to {_MAX_VOCABULARY:,}, not {tuple(probs.shape)}")


def require_bounds(org_start: int, org_end: int, padding: int, added_start: int, added_end: int) -> None:
    if not (0 <= org_start <= org_end and 0 <= added_start <= added_end and padding >= 0):
        problem = f"must run upwards from 0 or more, and padding {padding} not be negative"
    elif max(org_start, added_start) < min(org_end, added_end):
        problem = "overlap"
    elif max(org_end, added_end, org_end - org_start + padding + added_end - added_start) > _LARGEST_ID:
        problem = f"with padding {padding} pass the limit of {_LARGEST_ID:,}"
    else:
        return
    raise ValueError(f"the ranges [{org_start}, {org_end}) and [{added_start}, {added_end}) {problem}")


def _shapes(q: Tensor, k: Tensor, v: Tensor) -> str:
    return f"q {tuple(q.shape)}, k {tuple(k.shape)} and v {tuple(v.shape)}"


def _states(x: Tensor, axes: int) -> Tensor:
    if x.ndim != axes:
        raise ValueError(f"x must have {axes} axes, not shape {tuple(x.shape)}")
    return states(x)


def _norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Arguments:
    require_number(eps=eps)
    if not eps >= 0:
        raise ValueError(f"eps must not be negative, but is {eps}")
    shape = (x.shape[-1],)
    weight = checked("the norm's weight", weight, shape, torch.float32)
    return weight, checked("the norm's bias", bias, shape, torch.float32), float(eps)


def _inner_shape(x: Tensor, up_weight: Tensor) -> tuple[int, int]:
    if up_weight.ndim != 2:
        raise ValueError(f"up_weight must have shape (intermediate size, {x.shape[-1]}), not {tuple(up_weight.shape)}")
    require_at_most("the intermediate size", up_weight.shape[0], MAX_INTERMEDIATE)
    return up_weight.shape[0], x.shape[-1]


def _down_and_norm(x: Tensor, up_shape: tuple[int, int], *rest: Any) -> Arguments:
    weight, bias, norm_weight, norm_bias, eps, tanh_gelu = rest
    down = checked("down_weight", weight, up_shape[::-1]), checked("down_bias", bias, up_shape[1:], torch.float32)
    return *down, *_norm(x, norm_weight, norm_bias, eps), tanh_gelu
