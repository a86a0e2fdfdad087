"""`get_masked_input_and_mask` on torch tensors."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch

from trnlab_kernels.ops import forms, library
from trnlab_kernels.ops.checks import require_tensors

_VLLM_NAMES = {
    "input_": "ids",
    "org_vocab_start_index": "org_start",
    "org_vocab_end_index": "org_end",
    "num_org_vocab_padding": "padding",
    "added_vocab_start_index": "added_start",
    "added_vocab_end_index": "added_end",
}

Masking = Callable[..., tuple[torch.Tensor, torch.Tensor]]


def _with_vllm_names(function: Masking) -> Masking:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> tuple[torch.Tensor, torch.Tensor]:
        for theirs, ours in _VLLM_NAMES.items():
            if theirs in kwargs and ours in kwargs:
                raise TypeError(f"{function.__name__} got both {ours} and {theirs}, which are one argument")
        return function(*args, **{_VLLM_NAMES.get(name, name): value for name, value in kwargs.items()})

    return call


@_with_vllm_names
def get_masked_input_and_mask(
    ids: torch.Tensor, org_start: int, org_end: int, padding: int, added_start: int, added_end: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each id's index in this vocabulary shard, in the ids' dtype, and a mask that is true where it has none.

    The shard holds ids `org_start` to `org_end`, then `padding` unused rows, then ids `added_start` to `added_end`.
    vLLM's names for the arguments, from `input_` to `added_vocab_end_index`, work as keywords too.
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
