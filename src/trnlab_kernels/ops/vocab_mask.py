"""`get_masked_input_and_mask` on torch tensors."""

from __future__ import annotations

import operator

import torch

from trnlab_kernels.ops import forms, library
from trnlab_kernels.ops.checks import require_tensors


def get_masked_input_and_mask(
    ids: torch.Tensor, org_start: int, org_end: int, padding: int, added_start: int, added_end: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each id's index in this vocabulary shard, in the ids' dtype, and a mask that is true where it has none.

    The shard holds ids `org_start` to `org_end`, then `padding` unused rows, then ids `added_start` to `added_end`.
    """
    require_tensors(ids=ids)
    if ids.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"get_masked_input_and_mask needs int32 or int64 ids, not {ids.dtype}")
    bounds = [operator.index(bound) for bound in (org_start, org_end, padding, added_start, added_end)]
    forms.require_bounds(*bounds)
    if ids.numel() == 0:
        return torch.empty_like(ids), torch.empty_like(ids, dtype=torch.bool)
    # The device has no 64-bit integers, so an int64 goes as its two words.
    words = ids.reshape(-1).contiguous().unsqueeze(1).view(torch.int32)
    local, mask = library.get_masked_input_and_mask(words, *bounds)
    return local.reshape(ids.shape).to(ids.dtype), mask.bool().reshape(ids.shape)
