"""The encoder's blocks as torch functions. Each checks and lays out its tensors, then calls a custom op.

They take any floating type, round activations and weight matrices to bfloat16, and return the type of `x`. Weights are
(out, in), as `torch.nn.Linear` holds them. They are for inference: none has a gradient.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from trnlab_kernels.ops import library
from trnlab_kernels.ops.checks import require_number, require_tensors

MAX_HIDDEN = 1024
MAX_INTERMEDIATE = 4096
MAX_HEAD_SIZE = 128
MAX_LENGTH = 2048
_KEY_TILE = 128


def ln(x: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    """LayerNorm over the last axis of `x`."""
    require_tensors(x=x, weight=weight, bias=bias)
    rows = _rows(x)
    return _like(x, library.ln(rows, *_norm(x, weight, bias, eps)))


def res_ln(x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    """LayerNorm(x + residual)."""
    require_tensors(x=x, residual=residual, weight=weight, bias=bias)
    rows = _rows(x)
    residual_rows = _checked("residual", residual, tuple(x.shape)).reshape(rows.shape)
    return _like(x, library.res_ln(rows, residual_rows, *_norm(x, weight, bias, eps)))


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
    rows, shape = _rows(x), _inner_shape(x, up_weight)
    up = _checked("up_weight", up_weight, shape), _checked("up_bias", up_bias, shape[:1], torch.float32)
    down, norm = _down(down_weight, down_bias, shape), _norm(x, norm_weight, norm_bias, eps)
    return _like(x, library.mlp_ln(rows, *up, *down, *norm, _is_tanh(approximate)))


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
    rows, shape = _rows(x), _inner_shape(x, up_weight)
    gate, up = _checked("gate_weight", gate_weight, shape), _checked("up_weight", up_weight, shape)
    down, norm = _down(down_weight, down_bias, shape), _norm(x, norm_weight, norm_bias, eps)
    return _like(x, library.gated_mlp_ln(rows, gate, up, *down, *norm, _is_tanh(approximate)))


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
    rows = _rows(x).reshape(x.shape)
    require_heads(hidden, heads, rotary=rope is not None)
    require_at_most("the length", length, MAX_LENGTH)
    padding = -length % _KEY_TILE
    projections = []
    given = zip("qkvo", (q_weight, k_weight, v_weight, o_weight), (q_bias, k_bias, v_bias, o_bias), strict=True)
    for name, weight, bias in given:
        require_tensors(x=x, **{f"{name}_weight": weight, f"{name}_bias": bias})
        projections.append(_checked(f"{name}_weight", weight, (hidden, hidden)))
        projections.append(_checked(f"{name}_bias", bias, (hidden,), torch.float32))
    cos, sin = (None, None) if rope is None else _tables(x, *rope, hidden // heads, padding)
    out = library.attn_block(_padded_with_mean(rows, padding), _mask(mask, x, padding), *projections, heads, cos, sin)
    return out[:, :length].to(x.dtype).contiguous()


def require_at_most(what: str, value: int, limit: int) -> None:
    if value > limit:
        raise ValueError(f"{what} is {value}, but the encoder's kernels take at most {limit}")


def require_heads(hidden: int, heads: int, rotary: bool) -> None:
    if heads < 1 or hidden % heads:
        raise ValueError(f"the hidden size, {hidden}, is not a multiple of the number of heads, {heads}")
    require_at_most("the head size", hidden // heads, MAX_HEAD_SIZE)
    if rotary and hidden // heads % 2:
        raise ValueError(f"RoPE needs an even head size, not {hidden // heads}")


def _checked(name: str, tensor: Tensor, shape: tuple[int, ...], dtype: torch.dtype = torch.bfloat16) -> Tensor:
    if not tensor.is_floating_point():
        raise TypeError(f"{name} must be a floating-point tensor, not {tensor.dtype}")
    if tuple(tensor.shape) != shape:
        raise ValueError(f"{name} must have shape {shape}, not {tuple(tensor.shape)}")
    return tensor.to(dtype).contiguous()


def _rows(x: Tensor) -> Tensor:
    if x.ndim == 0 or x.numel() == 0:
        raise ValueError(f"x must hold at least one token, but its shape is {tuple(x.shape)}")
    require_at_most("the hidden size", x.shape[-1], MAX_HIDDEN)
    return _checked("x", x, tuple(x.shape)).reshape(-1, x.shape[-1])


def _like(x: Tensor, rows: Tensor) -> Tensor:
    return rows.reshape(x.shape).to(x.dtype)


def _norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> tuple[Tensor, Tensor, float]:
    require_number(eps=eps)
    if not eps >= 0:
        raise ValueError(f"eps must not be negative, but is {eps}")
    shape = (x.shape[-1],)
    weight = _checked("the norm's weight", weight, shape, torch.float32)
    return weight, _checked("the norm's bias", bias, shape, torch.float32), float(eps)


def _inner_shape(x: Tensor, up_weight: Tensor) -> tuple[int, int]:
    require_at_most("the intermediate size", len(up_weight), MAX_INTERMEDIATE)
    return len(up_weight), x.shape[-1]


def _down(weight: Tensor, bias: Tensor, up_shape: tuple[int, int]) -> tuple[Tensor, Tensor]:
    return _checked("down_weight", weight, up_shape[::-1]), _checked("down_bias", bias, up_shape[1:], torch.float32)


def _is_tanh(approximate: str) -> bool:
    if approximate not in ("none", "tanh"):
        raise ValueError(f'approximate must be "none" or "tanh", not {approximate!r}')
    return approximate == "tanh"


def _joined(first: Tensor, second: Tensor, dim: int) -> Tensor:
    """In float32, since `cat` refuses bfloat16 under float16 autocast."""
    return torch.cat([first.float(), second.float()], dim=dim).to(first.dtype)


def _padded(tensor: Tensor, rows: int, columns: int) -> Tensor:
    return (functional.pad(tensor, (0, columns, 0, rows)) if rows or columns else tensor).contiguous()


def _padded_with_mean(x: Tensor, rows: int) -> Tensor:
    """A query that sees no key averages the padding too, so the padding must leave that average as it is."""
    return _joined(x, x.mean(dim=1, keepdim=True).expand(-1, rows, -1), dim=1) if rows else x


def _mask(mask: Tensor | None, x: Tensor, padding: int) -> Tensor:
    batch, length, _ = x.shape
    if mask is None:
        mask = torch.ones((batch, length), dtype=torch.bool, device=x.device)
    require_tensors(x=x, mask=mask)
    if mask.is_floating_point():
        raise TypeError(f"mask must be boolean or integer, not {mask.dtype}: pass `bias == 0` for an additive one")
    if tuple(mask.shape) not in ((batch, length), (batch, length, length)):
        raise ValueError(
            f"mask must have shape {(batch, length)} or {(batch, length, length)}, not {tuple(mask.shape)}"
        )
    seen = (mask != 0).to(torch.uint8)
    return _padded(seen[:, None], 0, padding) if mask.ndim == 2 else _padded(seen, padding, padding)


def _tables(x: Tensor, cos: Tensor, sin: Tensor, size: int, padding: int) -> tuple[Tensor, Tensor]:
    """The kernel multiplies by the sine before it swaps a head's halves, so the sine's halves are swapped here."""
    require_tensors(x=x, cos=cos, sin=sin)
    batch, length, _ = x.shape
    is_shared = tuple(cos.shape) in ((length, size), (1, length, size))
    shape = tuple(cos.shape) if is_shared else (batch, length, size)
    cos = _checked("rope's cos", cos, shape).reshape(-1, length, size)
    sin = _checked("rope's sin", sin, shape).reshape(-1, length, size)
    sin = _joined(sin[..., size // 2 :], sin[..., : size // 2], dim=-1)
    return _padded(cos.transpose(1, 2), 0, padding), _padded(sin.transpose(1, 2), 0, padding)
