"""`sd_attention` on torch tensors."""

from __future__ import annotations

import math

import torch

from trnlab_kernels.ops import library
from trnlab_kernels.ops.checks import require_number, require_tensors

_DTYPES = (torch.float32, torch.bfloat16, torch.float16)
_MAX_HEAD = 256


def sd_attention(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, scale: float = 0.125, tfloat32: bool = True
) -> torch.Tensor:
    """softmax(scale * q.T @ k) @ v, transposed: q (B, d, S), k (B, d, K) and v (B, K, d) give (B, d, S).

    Float32 is multiplied in tfloat32, unless `tfloat32` is false.
    """
    require_tensors(q=q, k=k, v=v)
    if not q.ndim == k.ndim == v.ndim == 3 or q.shape[:2] != k.shape[:2] or v.shape != k.mT.shape:
        raise ValueError(f"sd_attention needs q (B, d, S), k (B, d, K) and v (B, K, d), not {_shapes(q, k, v)}")
    if not 1 <= q.shape[1] <= _MAX_HEAD:
        raise ValueError(f"sd_attention takes head sizes d from 1 to {_MAX_HEAD}, not {q.shape[1]}")
    if not q.dtype == k.dtype == v.dtype or q.dtype not in _DTYPES:
        raise TypeError(
            f"sd_attention needs one dtype out of float32, bfloat16 and float16, not {q.dtype}, {k.dtype} and {v.dtype}"
        )
    require_number(scale=scale)
    if not -math.inf < scale < math.inf:
        raise ValueError(f"sd_attention needs a finite scale, not {scale}")
    if q.numel() == 0:
        return torch.empty_like(q)
    if k.numel() == 0:
        raise ValueError(f"sd_attention needs at least one key, and has {_shapes(q, k, v)}")
    return library.sd_attention(q.contiguous(), k.contiguous(), v.contiguous(), float(scale), bool(tfloat32))


def _shapes(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> str:
    return f"q {tuple(q.shape)}, k {tuple(k.shape)} and v {tuple(v.shape)}"
