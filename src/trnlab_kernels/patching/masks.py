"""From the mask that a stock layer is given to the one that `attn_block` takes."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from trnlab_kernels.ops.checks import has_values

_HIDDEN_BELOW = -1000.0
"""An additive mask hides a key with any value below this. Models use -10,000, their type's minimum or -inf."""
_SWAMPS_BELOW = -1e30
"""Added to this, all scores round to one value. So a query whose keys are all hidden by it weighs them equally."""


class Keys(NamedTuple):
    """`silent` and `invalid` mark queries, as (B, 1 or L, 1)."""

    seen: Tensor | None = None
    silent: Tensor | None = None
    """A boolean mask hides every key from them, and torch then attends to nothing."""
    invalid: Tensor | None = None
    """The kernel cannot compute them, and a graph cannot raise."""

    def padded(self, x: Tensor, padding: int) -> Keys:
        """For states `x` whose last tokens are padding, which no query sees."""
        seen = x.new_ones((x.shape[0], x.shape[1] - padding), dtype=torch.bool) if self.seen is None else self.seen
        seen = pad(seen, (0, padding) * (seen.ndim - 1))
        return Keys(seen, _more_queries(self.silent, padding), _more_queries(self.invalid, padding))


def _more_queries(marks: Tensor | None, padding: int) -> Tensor | None:
    return marks if marks is None or marks.shape[1] == 1 else pad(marks, (0, 0, 0, padding))


def keys_of(mask: Tensor | None, batch: int, is_sdpa: bool) -> Keys:
    """The mask is (B, 1, 1 or L, L). Only `sdpa` takes a boolean one as such; other attention adds it to the scores."""
    if mask is None:
        return Keys()
    if not isinstance(mask, Tensor) or mask.ndim != 4 or mask.shape[1] != 1:
        raise ValueError("a patched model needs an attention mask of shape (batch, 1, 1 or length, length)")
    if mask.requires_grad and torch.is_grad_enabled():
        raise ValueError("a patched model is for inference, and has no gradient for its attention mask")
    mask = mask.expand(batch, -1, -1, -1)[:, 0]
    if mask.stride(1) == 0:
        mask = mask[:, :1]
    if is_sdpa and mask.dtype == torch.bool:
        return Keys(mask.squeeze(1), silent=~mask.any(dim=2, keepdim=True))
    mask = mask.float()
    seen = mask == 0
    biased = ~(seen | (mask <= _HIDDEN_BELOW)).all(dim=2, keepdim=True)
    level = ((mask == mask[..., :1]) & (mask <= _SWAMPS_BELOW) & mask.isfinite()).all(dim=2, keepdim=True)
    blind = ~(seen.any(dim=2, keepdim=True) | level)
    if not has_values(mask):
        return Keys(seen.squeeze(1), invalid=biased | blind)
    if biased.any():
        raise ValueError("a patched model's attention mask can hide keys, but cannot add a bias to their scores")
    if blind.any():
        raise ValueError(
            "a patched model's additive mask can hide every key from a query only with the minimum of float32 or "
            "bfloat16: leave that query one key"
        )
    return Keys(seen.squeeze(1))
