"""`sd_attention` on torch tensors."""

from __future__ import annotations

import torch

from trnlab_kernels.ops import forms, library
from trnlab_kernels.ops.checks import require_tensors


def sd_attention(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, scale: float = 0.125, tfloat32: bool = True
) -> torch.Tensor:
    """softmax(scale * q.T @ k) @ v, transposed: q (B, d, S), k (B, d, K) and v (B, K, d) give (B, d, S).

    `tfloat32` says that the precision of that type is enough for float32; if false, float32 is multiplied in full.
    """
    require_tensors(q=q, k=k, v=v)
    arguments = forms.sd_attention(q, k, v, scale, tfloat32)
    return torch.empty_like(q) if q.numel() == 0 else library.sd_attention(*arguments)
