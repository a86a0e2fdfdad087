"""Nucleus (top-p) sampling's cut and renormalisation, on torch tensors."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from trnlab_kernels.ops import library
from trnlab_kernels.ops.checks import has_values, require_beside, require_tensors

_MAX_VOCABULARY = 2**20
_TOTALS = (0.25, 1.5)  # the kernel's sums are exact on a fixed grid, which ends at 2
_EXPONENT_BITS = 0x7F800000


def top_p_pivot(
    probs: torch.Tensor, top_p: torch.Tensor | float, init_pivots: torch.Tensor | Sequence[float] | None = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """For float32 (B, V): each row's pivot, and `lsum`, the least total of entries >= a pivot that reaches `top_p`.

    `top_p` is one number or one for each row, taken as float32. Equal entries stay or go together. A row whose `top_p`
    is 1 or above its total is kept whole. `init_pivots`, (3,) or (B, 3), is taken for the sake of MLC's callers: this
    search needs no first guesses.
    """
    valid = _check_probs(probs)
    top_p = _per_row("top_p", top_p, probs)
    valid = valid & _require((top_p > 0) & (top_p <= 1), "top_p", top_p[:, 0], "above 0 and at most 1")
    if init_pivots is not None:
        shape = tuple(torch.as_tensor(init_pivots).shape)
        if shape not in ((3,), (1, 3), (probs.shape[0], 3)):
            raise ValueError(f"init_pivots must be (3,) or ({probs.shape[0]}, 3), not {shape}")
    if probs.shape[0] == 0:
        return probs.new_zeros(0), probs.new_zeros(0)
    probs, top_p = _where_valid(valid, probs, 0), _where_valid(valid, top_p, 1)
    total = probs.detach().sum(dim=1, keepdim=True)
    unit = _unit(total)
    pivot, lsum = library.top_p_pivot(_padded(probs / unit), torch.where(top_p < 1, top_p / unit, top_p).clamp(max=1))
    # Where a simulator skips the arithmetic, both are 0. Pivot 0 keeps the row whole, so the row's total goes with it.
    lsum = torch.where((pivot == 0) & (lsum == 0), total, lsum * unit)
    return _where_valid(valid, pivot * unit, torch.nan)[:, 0], _where_valid(valid, lsum, torch.nan)[:, 0]


def top_p_renorm(probs: torch.Tensor, pivot: torch.Tensor, lsum: torch.Tensor) -> torch.Tensor:
    """Float32 (B, V): `probs / lsum` where `probs >= pivot`, and 0 elsewhere."""
    valid = _check_probs(probs)
    pivot, lsum = _per_row("pivot", pivot, probs), _per_row("lsum", lsum, probs)
    valid = valid & _require(pivot.isfinite(), "pivot", pivot[:, 0], "finite")
    is_positive = (lsum >= torch.finfo(torch.float32).tiny) & lsum.isfinite()
    valid = valid & _require(is_positive, "lsum", lsum[:, 0], "positive and finite")
    if probs.shape[0] == 0:
        return torch.zeros_like(probs)
    result = library.top_p_renorm(_padded(probs), pivot, lsum)
    return _where_valid(valid, result[:, : probs.shape[1]], torch.nan).contiguous()


def _unit(total: torch.Tensor) -> torch.Tensor:
    """The power of two that brings a row's total within the kernel's range. It is 1 for a distribution.

    A small total stays below 1, since the kernel takes a `top_p` of 1 to mean the whole row.
    """
    least, most = _TOTALS
    bound = torch.where(total < 1, (total / least).clamp(torch.finfo(torch.float32).tiny, 1), (2 * total / most))
    return (bound.view(torch.int32) & _EXPONENT_BITS).view(torch.float32)


def _padded(probs: torch.Tensor) -> torch.Tensor:
    """With zeros, to the 8 entries that `max8` needs, or so that a long row divides among 128 partitions."""
    size = probs.shape[1]
    missing = max(8 - size, 0) if size <= 256 else -size % 128
    return (torch.nn.functional.pad(probs, (0, missing)) if missing else probs).contiguous()


def _per_row(name: str, values: torch.Tensor | float, probs: torch.Tensor) -> torch.Tensor:
    """(B, 1) float32, from one value or from one for each row."""
    if isinstance(values, torch.Tensor):
        require_beside({"probs": probs}, **{name: values})
    column, rows = torch.as_tensor(values, dtype=torch.float32, device=probs.device), probs.shape[0]
    if tuple(column.shape) not in ((), (1,), (1, 1), (rows,), (rows, 1)):
        raise ValueError(f"{name} must be one value or one for each of {rows} rows, not shape {tuple(column.shape)}")
    return column.reshape(-1, 1).expand(rows, 1).contiguous()


def _check_probs(probs: torch.Tensor) -> torch.Tensor:
    require_tensors(probs=probs)
    if probs.dtype != torch.float32:
        raise TypeError(f"probs must be float32, not {probs.dtype}")
    if probs.ndim != 2 or not 1 <= probs.shape[1] <= _MAX_VOCABULARY:
        raise ValueError(f"probs must be (B, V) with V from 1 to {_MAX_VOCABULARY:,}, not {tuple(probs.shape)}")
    return _require((probs >= 0) & (probs <= 1), "probs", probs, "probabilities, from 0 to 1")


def _require(holds: torch.Tensor, name: str, values: torch.Tensor, rule: str) -> torch.Tensor:
    """(B, 1): the rows in which the rule holds. Outside a graph, that is all of them or an error."""
    valid = holds.all(dim=1, keepdim=True)
    if has_values(valid) and not valid.all():
        place = (~holds).reshape(values.shape).nonzero()[0].tolist()
        raise ValueError(f"{name} must be {rule}, but {name}{place} is {values[tuple(place)].item():g}")
    return valid


def _where_valid(valid: torch.Tensor, rows: torch.Tensor, otherwise: float) -> torch.Tensor:
    """A graph cannot raise on a bad row. The search gets a harmless one, since rows share its sums, and gives NaN."""
    return rows if has_values(valid) else torch.where(valid, rows, otherwise)
