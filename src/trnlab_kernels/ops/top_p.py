"""Nucleus (top-p) sampling's cut and renormalisation, on torch tensors."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from trnlab_kernels.ops.launch import load_kernel, require_tensors

_MAX_VOCABULARY = 2**20


def top_p_pivot(
    probs: torch.Tensor, top_p: torch.Tensor | float, init_pivots: torch.Tensor | Sequence[float] | None = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """For float32 (B, V): each row's pivot, and `lsum`, the least total of entries >= a pivot that reaches `top_p`.

    `top_p` is one number or one for each row, taken as float32. Equal entries stay or go together. A row whose `top_p`
    is 1 or above its total is kept whole. `init_pivots`, (3,) or (B, 3), is taken for the sake of MLC's callers: this
    search needs no first guesses.
    """
    _check_probs(probs)
    top_p = _per_row("top_p", top_p, probs)
    _require((top_p > 0) & (top_p <= 1), "top_p", top_p[:, 0], "above 0 and at most 1")
    if init_pivots is not None:
        shape = tuple(torch.as_tensor(init_pivots).shape)
        if shape not in ((3,), (1, 3), (len(probs), 3)):
            raise ValueError(f"init_pivots must be (3,) or ({len(probs)}, 3), not {shape}")
    if len(probs) == 0:
        return probs.new_zeros(0), probs.new_zeros(0)
    pivot, lsum = load_kernel("top_p", "top_p_pivot")(_padded(probs), top_p)
    return pivot.reshape(-1), lsum.reshape(-1)


def top_p_renorm(probs: torch.Tensor, pivot: torch.Tensor, lsum: torch.Tensor) -> torch.Tensor:
    """Float32 (B, V): `probs / lsum` where `probs >= pivot`, and 0 elsewhere."""
    _check_probs(probs)
    pivot, lsum = _per_row("pivot", pivot, probs), _per_row("lsum", lsum, probs)
    _require(pivot.isfinite(), "pivot", pivot[:, 0], "finite")
    _require((lsum >= torch.finfo(torch.float32).tiny) & lsum.isfinite(), "lsum", lsum[:, 0], "positive and finite")
    if len(probs) == 0:
        return torch.zeros_like(probs)
    result: torch.Tensor = load_kernel("top_p", "top_p_renorm")(_padded(probs), pivot, lsum)
    return result[:, : probs.shape[1]].contiguous()


def _padded(probs: torch.Tensor) -> torch.Tensor:
    """With zeros, to the 8 entries that `max8` needs, or so that a long row divides among 128 partitions."""
    size = probs.shape[1]
    missing = max(8 - size, 0) if size <= 256 else -size % 128
    return (torch.nn.functional.pad(probs, (0, missing)) if missing else probs).detach().contiguous()


def _per_row(name: str, values: torch.Tensor | float, probs: torch.Tensor) -> torch.Tensor:
    """(B, 1) float32, from one value or from one for each row."""
    column, rows = torch.as_tensor(values, dtype=torch.float32, device=probs.device).detach(), len(probs)
    if tuple(column.shape) not in ((), (1,), (1, 1), (rows,), (rows, 1)):
        raise ValueError(f"{name} must be one value or one for each of {rows} rows, not shape {tuple(column.shape)}")
    return column.reshape(-1, 1).expand(rows, 1).contiguous()


def _check_probs(probs: torch.Tensor) -> None:
    require_tensors(probs=probs)
    if probs.dtype != torch.float32:
        raise TypeError(f"probs must be float32, not {probs.dtype}")
    if probs.ndim != 2 or not 1 <= probs.shape[1] <= _MAX_VOCABULARY:
        raise ValueError(f"probs must be (B, V) with V from 1 to {_MAX_VOCABULARY:,}, not {tuple(probs.shape)}")
    _require((probs >= 0) & (probs <= 1), "probs", probs, "probabilities, from 0 to 1")


def _require(holds: torch.Tensor, name: str, values: torch.Tensor, rule: str) -> None:
    """While torch.compile traces, tensors have no values to check."""
    if not torch.compiler.is_compiling() and not holds.all():
        place = (~holds).reshape(values.shape).nonzero()[0].tolist()
        raise ValueError(f"{name} must be {rule}, but {name}{place} is {float(values[tuple(place)]):g}")
