"""Tables of 4-bit rows, and weighted sums over them, on torch tensors."""

from __future__ import annotations

import torch

from trnlab_kernels.ops import forms, library
from trnlab_kernels.ops.checks import has_values, require_beside, require_tensors
from trnlab_kernels.ops.launch import host_op


def quantize_4bit_rowwise(table: torch.Tensor) -> torch.Tensor:
    """Pack (R, D) floats, D even, into (R, D/2 + 4) bytes: 4-bit codes, then each row's float16 scale and bias."""
    _check_floats(table)
    return _quantize(table)


def sparse_lengths_weighted_sum_4bit(
    table: torch.Tensor,
    weights: torch.Tensor,
    indices: torch.Tensor,
    lengths: torch.Tensor,
    accumulate: str = "float16",
    padded: bool = False,
) -> torch.Tensor:
    """Float32 (B, D): for each run of `lengths[b]` entries, the sum of `weights[i]` times row `indices[i]`.

    `accumulate="float16"` rounds as caffe2's SparseLengthsWeightedSumFused4BitRowwiseFakeFP16NNPI does, bit for bit.
    `"float32"` is faster and more accurate. With `padded`, the entries after the last bag are ignored, so that one
    graph of static shapes serves any lengths that fit.
    """
    require_tensors(table=table)
    require_beside({"table": table}, weights=weights, indices=indices, lengths=lengths)
    forms.sparse_lengths_weighted_sum_4bit(table, weights, indices, lengths, accumulate, padded)
    if has_values(indices) and has_values(lengths):
        _check_bags(len(table), indices.cpu().long(), lengths.cpu().long(), padded)
    if lengths.shape[0] == 0:
        return weights.new_zeros((0, forms.row_width(table)), device=table.device)
    # A kernel cannot take an empty tensor, so these get a row or an entry that no bag may use.
    if table.shape[0] == 0:
        table, indices = table.new_zeros((1, table.shape[1])), torch.full_like(indices, -1)
    if indices.shape[0] == 0:
        weights, indices, padded = weights.new_zeros(1), indices.new_full((1,), -1), True
    vectors = [vector.to(table.device) for vector in (weights, indices, lengths)]
    return library.sparse_lengths_weighted_sum_4bit(table, *vectors, accumulate, bool(padded))


def _packed_rows(table: torch.Tensor) -> torch.Tensor:
    _check_floats(table)
    return table.new_empty((table.shape[0], table.shape[1] // 2 + forms.ROW_TRAILER), dtype=torch.uint8)


@host_op("quantize_4bit_rowwise", _packed_rows)
def _quantize(table: torch.Tensor) -> torch.Tensor:
    _check_floats(table)
    values = table.to("cpu", torch.float32).contiguous()
    lowest, highest = values.amin(dim=1, keepdim=True), values.amax(dim=1, keepdim=True)
    if (bad := ~(lowest.isfinite() & highest.isfinite())).any():
        raise ValueError(f"row {_first(bad)} of the table holds NaN or infinity")
    bias = lowest.half()
    scale = ((highest - bias.float()) / 15).half()
    if (bad := ~(bias.isfinite() & scale.isfinite())).any():
        row = _first(bad)
        raise ValueError(
            f"row {row} of the table runs from {float(lowest[row]):g} to {float(highest[row]):g}, "
            "so its scale or bias would pass float16's limit of 65,504"
        )
    scale[scale == 0] = 1
    codes = (values - bias.float()).mul_(1 / scale.float()).nan_to_num_(0).round_().clamp_(0, 15).byte()
    parts = [codes[:, 0::2] | codes[:, 1::2] << 4, scale.view(torch.uint8), bias.view(torch.uint8)]
    return torch.cat(parts, dim=1).to(table.device)


def _check_floats(table: torch.Tensor) -> None:
    require_tensors(table=table)
    if not table.is_floating_point():
        raise TypeError(f"quantize_4bit_rowwise needs a floating-point table, not {table.dtype}")
    if table.ndim != 2 or table.shape[1] == 0 or table.shape[1] % 2:
        raise ValueError(f"the table must be (rows, D) with D even and at least 2, not {tuple(table.shape)}")


def _check_bags(rows: int, indices: torch.Tensor, lengths: torch.Tensor, padded: bool) -> None:
    if (bad := lengths < 0).any():
        raise ValueError(f"lengths[{_first(bad)}] is {int(lengths[bad][0])}, but a length cannot be negative")
    total = sum(lengths.tolist())
    if total > len(indices) or (total < len(indices) and not padded):
        raise ValueError(f"the lengths add up to {total:,}, but there are {len(indices):,} indices")
    indices = indices[:total]
    if (bad := (indices < 0) | (indices >= rows)).any():
        index = int(indices[bad][0])
        raise ValueError(f"index {index} at indices[{_first(bad)}] is out of range for a table of {rows} rows")


def _first(flags: torch.Tensor) -> int:
    return int(flags.nonzero()[0, 0])
