"""NaN for the rows whose variance overflows in a layer norm. The kernels scale such a row by 0, and return the bias."""

from __future__ import annotations

import torch
from torch import Tensor

_SAFE_BELOW = 2.0**58
"""The squared deviations of 1,024 smaller values add up to a finite float32."""


def marked(out: Tensor, bias: Tensor, bound: Tensor) -> Tensor:
    """`bound` is (T, 1), and no value of a row exceeds it before the norm. A constant row rightly gives the bias."""
    is_bias = ((out == bias.to(out.dtype)) | out.isnan()).all(dim=1, keepdim=True)
    return out.masked_fill(is_bias & ~(bound < _SAFE_BELOW), torch.nan)


def largest(rows: Tensor) -> Tensor:
    return rows.abs().amax(dim=-1, keepdim=True).float()


def projected(bound: Tensor, weight: Tensor) -> Tensor:
    """The bound after a projection with no bias. GELU cannot raise it."""
    return bound * (largest(weight.flatten()) * weight.shape[1])
