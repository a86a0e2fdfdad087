"""Nucleus (top-p) sampling's cut and renormalisation, on torch tensors."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from trnlab_kernels.ops import forms, library, probabilities
from trnlab_kernels.ops.checks import has_values, require_beside, require_number, require_tensors


def top_p_pivot(
    probs: torch.Tensor, top_p: torch.Tensor | float, init_pivots: torch.Tensor | Sequence[float] | None = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """For float32 (B, V): each row's pivot, and `lsum`, the least total of entries >= a pivot that reaches `top_p`.

    `top_p` is one number or one for each row, taken as float32. Equal entries stay or go together. A row whose `top_p`
    is 1 or above its total is kept whole. `init_pivots`, (3,) or (B, 3), are guesses at the pivot. A close one
    shortens the search of a long, flat row, and none changes what is kept.
    """
    _check_probs(probs)
    top_p = _per_row("top_p", top_p, probs)
    if has_values(probs):
        _require(probabilities.pivot_rules(probs, top_p))
    guesses = None if init_pivots is None else _guesses(init_pivots, probs)
    if probs.shape[0] == 0:
        return probs.new_zeros(0), probs.new_zeros(0)
    pivot, lsum = library.top_p_pivot(probs, top_p, guesses)
    return pivot[:, 0], lsum[:, 0]


def top_p_renorm(probs: torch.Tensor, pivot: torch.Tensor, lsum: torch.Tensor) -> torch.Tensor:
    """Float32 (B, V): `probs / lsum` where `probs >= pivot`, and 0 elsewhere."""
    _check_probs(probs)
    pivot, lsum = _per_row("pivot", pivot, probs), _per_row("lsum", lsum, probs)
    if has_values(probs):
        _require(probabilities.renorm_rules(probs, pivot, lsum))
    if probs.shape[0] == 0:
        return torch.zeros_like(probs)
    return library.top_p_renorm(probs, pivot, lsum)


def _per_row(name: str, values: torch.Tensor | float, probs: torch.Tensor) -> torch.Tensor:
    """(B, 1) float32, from one value or from one for each row."""
    if isinstance(values, torch.Tensor):
        require_beside({"probs": probs}, **{name: values})
        if values.is_complex():
            raise TypeError(f"{name} must be real, not {values.dtype}")
    elif isinstance(values, list | tuple):
        require_number(**{f"{name}[{row}]": value for row, value in enumerate(values)})
    column, rows = torch.as_tensor(values, dtype=torch.float32, device=probs.device), probs.shape[0]
    if tuple(column.shape) not in ((), (1,), (1, 1), (rows,), (rows, 1)):
        raise ValueError(f"{name} must be one value or one for each of {rows} rows, not shape {tuple(column.shape)}")
    return column.reshape(-1, 1).expand(rows, 1).contiguous()


def _guesses(init_pivots: torch.Tensor | Sequence[float], probs: torch.Tensor) -> torch.Tensor:
    """(B, 3) float32. They change no result, so they have no gradient to lose."""
    guesses, rows = torch.as_tensor(init_pivots, dtype=torch.float32, device=probs.device).detach(), probs.shape[0]
    if tuple(guesses.shape) not in ((3,), (1, 3), (rows, 3)):
        raise ValueError(f"init_pivots must be (3,) or ({rows}, 3), not {tuple(guesses.shape)}")
    return guesses.expand(rows, 3).contiguous()


def _check_probs(probs: torch.Tensor) -> None:
    require_tensors(probs=probs)
    forms.require_probs(probs)


def _require(rules: list[probabilities.Rule]) -> None:
    for name, values, holds, words in rules:
        if not holds.all():
            place = (~holds).reshape(values.shape).nonzero()[0].tolist()
            raise ValueError(f"{name} must be {words}, but {name}{place} is {values[tuple(place)].item():g}")
