"""The values that the top-p kernels can take, and how rows are brought within their range."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

_TOTALS = (0.25, 1.5)  # the kernel's sums are exact on a fixed grid, which ends at 2
_EXPONENT_BITS = 0x7F800000


class Rule(NamedTuple):
    name: str
    values: Tensor
    holds: Tensor
    """Two axes, of which the first is the batch."""
    words: str


def pivot_rules(probs: Tensor, top_p: Tensor) -> list[Rule]:
    return [_probs_rule(probs), Rule("top_p", top_p[:, 0], (top_p > 0) & (top_p <= 1), "above 0 and at most 1")]


def renorm_rules(probs: Tensor, pivot: Tensor, lsum: Tensor) -> list[Rule]:
    is_positive = (lsum >= torch.finfo(torch.float32).tiny) & lsum.isfinite()
    return [
        _probs_rule(probs),
        Rule("pivot", pivot[:, 0], pivot.isfinite(), "finite"),
        Rule("lsum", lsum[:, 0], is_positive, "positive and finite"),
    ]


def find_pivots(
    kernel: Callable[..., Any], probs: Tensor, top_p: Tensor, guesses: Tensor | None
) -> tuple[Tensor, Tensor]:
    """A row that breaks a rule gives NaN. The search gets a harmless one in its place, since rows share its sums."""
    valid = _valid_rows(pivot_rules(probs, top_p))
    probs, top_p = torch.where(valid, probs, 0), torch.where(valid, top_p, 1)
    total = probs.sum(dim=1, keepdim=True)
    unit = _unit(total)
    if guesses is not None:
        guesses = (guesses / unit).nan_to_num(0).clamp(0, 1).T.contiguous()
    pivot, lsum = kernel(_padded(probs / unit), torch.where(top_p < 1, top_p / unit, top_p).clamp(max=1), guesses)
    pivot, lsum = pivot[: len(probs)], lsum[: len(probs)]
    # Where a simulator skips the arithmetic, both are 0. Pivot 0 keeps the row whole, so the row's total goes with it.
    lsum = torch.where((pivot == 0) & (lsum == 0), total, lsum * unit)
    return torch.where(valid, pivot * unit, torch.nan), torch.where(valid, lsum, torch.nan)


def renormalise(kernel: Callable[..., Any], probs: Tensor, pivot: Tensor, lsum: Tensor) -> Tensor:
    """A row that breaks a rule gives NaN."""
    result = kernel(_padded(probs), pivot, lsum)[:, : probs.shape[1]]
    return torch.where(_valid_rows(renorm_rules(probs, pivot, lsum)), result, torch.nan).contiguous()


def _probs_rule(probs: Tensor) -> Rule:
    return Rule("probs", probs, (probs >= 0) & (probs <= 1), "probabilities, from 0 to 1")


def _valid_rows(rules: list[Rule]) -> Tensor:
    return torch.stack([rule.holds.all(dim=1, keepdim=True) for rule in rules]).all(dim=0)


def _unit(total: Tensor) -> Tensor:
    """The power of two that brings a row's total within the kernel's range. It is 1 for a distribution.

    A small total stays below 1, since the kernel takes a `top_p` of 1 to mean the whole row.
    """
    least, most = _TOTALS
    bound = torch.where(total < 1, (total / least).clamp(torch.finfo(torch.float32).tiny, 1), (2 * total / most))
    return (bound.view(torch.int32) & _EXPONENT_BITS).view(torch.float32)


def _padded(probs: Tensor) -> Tensor:
    """With zeros, to the 8 entries that `max8` needs, or so that a long row divides among 128 partitions."""
    size = probs.shape[1]
    missing = max(8 - size, 0) if size <= 256 else -size % 128
    return (torch.nn.functional.pad(probs, (0, missing)) if missing else probs).contiguous()
