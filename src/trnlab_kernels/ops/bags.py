"""How bags are checked and laid out for their kernel. No value is read, so all of it can be part of a graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

_TILE = 128
_LEAST_ENTRIES = 256
_SPARE_ENTRIES = 64
_LEAST_STEP = 4
_SETTINGS = {"float32": (32, 8), "float16": (16, 4)}
"""The kernel's longest `step`, and its `group`."""


class Layout(NamedTuple):
    entries: Tensor
    bags: Tensor
    step: int
    group: int
    places: Tensor
    """Each bag's row in the kernel's result."""


def sum_bags(
    kernel: Callable[..., Any],
    table: Tensor,
    weights: Tensor,
    indices: Tensor,
    lengths: Tensor,
    accumulate: str,
    padded: bool,
) -> Tensor:
    """A bad index makes its bag NaN, and bad lengths make every bag NaN."""
    count, inside = indices.shape[0], (indices >= 0) & (indices < table.shape[0])
    total = lengths.clamp(0, count + 1).sum()
    valid = (lengths >= 0).all() & (total <= count if padded else total == count)
    entries, bags, step, group, places = lay_out(
        torch.where(inside, weights, torch.nan), torch.where(inside, indices, 0), lengths * valid, accumulate
    )
    sums = kernel(table, entries, bags, accumulate == "float16", step, group)
    return torch.where(valid, torch.index_select(sums, 0, places), torch.nan)


def lay_out(weights: Tensor, indices: Tensor, lengths: Tensor, accumulate: str) -> Layout:
    """Bags of like length share a tile. Only the counts of entries and bags, rounded up, decide what is compiled."""
    count, room = lengths.shape[0], _power_of_two(indices.shape[0])
    longest_step, group = _SETTINGS[accumulate]
    step = min(max(room // _power_of_two(count), _LEAST_STEP), longest_step)
    entries = torch.stack([indices.int(), weights.view(torch.int32)], dim=1)
    entries = pad(entries, (0, 0, 0, max(room, _LEAST_ENTRIES) + _SPARE_ENTRIES - indices.shape[0]))
    order = lengths.float().topk(count).indices  # AWS's compiler has it only for floats
    ends = lengths.cumsum(0).int()
    bounds = torch.index_select(torch.stack([ends - lengths.int(), ends]), 1, order)
    bags = pad(bounds, (0, -count % _TILE)).reshape(2, -1, _TILE).mT.contiguous()
    places = torch.empty_like(order).scatter_(0, order, torch.arange(count, device=order.device))
    return Layout(entries, bags, step, group, places)


def _power_of_two(least: int) -> int:
    power = 1
    while power < least:
        power *= 2
    return power
