"""The encoder's blocks as torch functions. Each checks and lays out its tensors, then calls a custom op.

They take any floating type, round activations and weight matrices to bfloat16, and return the type of `x`. Weights are
(out, in), as `torch.nn.Linear` holds them. They are for inference: none has a gradient.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from trnlab_kernels.ops import forms, library
from trnlab_kernels.ops.checks import require_tensors


def ln(x: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    """LayerNorm over the last axis of `x`."""
    require_tensors(x=x, weight=weight, bias=bias)
    return _like(x, library.ln(*forms.ln(_rows(x), weight, bias, eps)))


def res_ln(x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    """LayerNorm(x + residual)."""
    require_tensors(x=x, residual=residual, weight=weight, bias=bias)
    rows = _rows(x)
    residual_rows = forms.checked("residual", residual, tuple(x.shape)).reshape(rows.shape)
    return _like(x, library.res_ln(*forms.res_ln(rows, residual_rows, weight, bias, eps)))


def mlp_ln(
    x: Tensor,
    up_weight: Tensor,
    up_bias: Tensor,
    down_weight: Tensor,
    down_bias: Tensor,
    norm_weight: Tensor,
    norm_bias: Tensor,
    eps: float = 1e-5,
    approximate: str = "none",
) -> Tensor:
    """LayerNorm(x + down(GELU(up(x)))). `approximate` is "none" or "tanh", as for torch's GELU."""
    require_tensors(x=x, up_weight=up_weight, up_bias=up_bias, down_weight=down_weight, down_bias=down_bias)
    require_tensors(x=x, norm_weight=norm_weight, norm_bias=norm_bias)
    rest = down_weight, down_bias, norm_weight, norm_bias, eps, _is_tanh(approximate)
    return _like(x, library.mlp_ln(*forms.mlp_ln(_rows(x), up_weight, up_bias, *rest)))


def gated_mlp_ln(
    x: Tensor,
    gate_weight: Tensor,
    up_weight: Tensor,
    down_weight: Tensor,
    down_bias: Tensor,
    norm_weight: Tensor,
    norm_bias: Tensor,
    eps: float = 1e-5,
    approximate: str = "none",
) -> Tensor:
    """LayerNorm(x + down(GELU(gate(x)) * up(x))), where only `down` has a bias."""
    require_tensors(x=x, gate_weight=gate_weight, up_weight=up_weight, down_weight=down_weight, down_bias=down_bias)
    require_tensors(x=x, norm_weight=norm_weight, norm_bias=norm_bias)
    rest = down_weight, down_bias, norm_weight, norm_bias, eps, _is_tanh(approximate)
    return _like(x, library.gated_mlp_ln(*forms.gated_mlp_ln(_rows(x), gate_weight, up_weight, *rest)))


def attn_block(
    x: Tensor,
    q_weight: Tensor,
    q_bias: Tensor,
    k_weight: Tensor,
    k_bias: Tensor,
    v_weight: Tensor,
    v_bias: Tensor,
    o_weight: Tensor,
    o_bias: Tensor,
    heads: int,
    mask: Tensor | None = None,
    rope: tuple[Tensor, Tensor] | None = None,
) -> Tensor:
    """Self-attention over `x` (B, L, H), from the QKV projection to the output projection.

    `mask` is (B, L) or (B, L, L), boolean or integer, and non-zero where a key is seen. `rope` is (cos, sin), each
    (L, d) or (B, L, d) for heads of size d: q becomes q * cos + rotate_half(q) * sin, and k likewise. A query
    that sees no key weighs all L keys equally.
    """
    require_tensors(x=x)
    if x.ndim != 3:
        raise ValueError(f"x must be (batch, length, hidden), not {tuple(x.shape)}")
    _, length, hidden = x.shape
    rows = forms.states(x)
    forms.require_heads(hidden, heads, rotary=rope is not None)
    forms.require_at_most("the length", length, forms.MAX_LENGTH)
    padding = -length % forms.KEY_TILE
    require_tensors(x=x, q_weight=q_weight, q_bias=q_bias, k_weight=k_weight, k_bias=k_bias)
    require_tensors(x=x, v_weight=v_weight, v_bias=v_bias, o_weight=o_weight, o_bias=o_bias)
    projections = forms.projections(hidden, [q_weight, q_bias, k_weight, k_bias, v_weight, v_bias, o_weight, o_bias])
    cos, sin = (None, None) if rope is None else _tables(x, *rope, hidden // heads, padding)
    out = library.attn_block(padded_with_mean(rows, padding), _mask(mask, x, padding), *projections, heads, cos, sin)
    return out[:, :length].to(x.dtype).contiguous()


def _rows(x: Tensor) -> Tensor:
    return forms.states(x).reshape(-1, x.shape[-1])


def _like(x: Tensor, rows: Tensor) -> Tensor:
    return rows.reshape(x.shape).to(x.dtype)


def _is_tanh(approximate: str) -> bool:
    if approximate not in ("none", "tanh"):
        raise ValueError(f'approximate must be "none" or "tanh", not {approximate!r}')
    return approximate == "tanh"


def _joined(first: Tensor, second: Tensor, dim: int) -> Tensor:
    """In float32, since `cat` refuses bfloat16 under float16 autocast."""
    return torch.cat([first.float(), second.float()], dim=dim).to(first.dtype)


def _padded(tensor: Tensor, rows: int, columns: int) -> Tensor:
    return (functional.pad(tensor, (0, columns, 0, rows)) if rows or columns else tensor).contiguous()


def padded_with_mean(x: Tensor, rows: int) -> Tensor:
    """A query that sees no key averages the padding too, so the padding must leave that average as it is."""
    return _joined(x, x.mean(dim=1, keepdim=True).expand(-1, rows, -1), dim=1) if rows else x


def _mask(mask: Tensor | None, x: Tensor, padding: int) -> Tensor:
    batch, length, _ = x.shape
    if mask is None:
        mask = torch.ones((batch, length), dtype=torch.bool, device=x.device)
    require_tensors(x=x, mask=mask)
    seen = forms.key_flags(mask, ((batch, length), (batch, length, length)))
    return _padded(seen[:, None], 0, padding) if mask.ndim == 2 else _padded(seen, padding, padding)


def _tables(x: Tensor, cos: Tensor, sin: Tensor, size: int, padding: int) -> tuple[Tensor, Tensor]:
    """The kernel multiplies by the sine before it swaps a head's halves, so the sine's halves are swapped here."""
    require_tensors(x=x, cos=cos, sin=sin)
    batch, length, _ = x.shape
    is_shared = tuple(cos.shape) in ((length, size), (1, length, size))
    shape = tuple(cos.shape) if is_shared else (batch, length, size)
    cos = forms.checked("rope's cos", cos, shape).reshape(-1, length, size)
    sin = forms.checked("rope's sin", sin, shape).reshape(-1, length, size)
    sin = _joined(sin[..., size // 2 :], sin[..., : size // 2], dim=-1)
    return _padded(cos.transpose(1, 2), 0, padding), _padded(sin.transpose(1, 2), 0, padding)
