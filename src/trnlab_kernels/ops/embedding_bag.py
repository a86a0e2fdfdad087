"""Tables of 4-bit rows, and weighted sums over them, on torch tensors."""

from __future__ import annotations

import torch

from trnlab_kernels.ops.checks import require_beside, require_tensors
from trnlab_kernels.ops.launch import host_op, load_kernel

_TRAILER = 4
_TILE = 128
_MAX_WIDTH = 2048
_MAX_ROWS = 2**31 - 1
_INTEGERS = (torch.int32, torch.int64)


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
) -> torch.Tensor:
    """Float32 (B, D): for each run of `lengths[b]` entries, the sum of `weights[i]` times row `indices[i]`.

    `accumulate="float16"` rounds as caffe2's SparseLengthsWeightedSumFused4BitRowwiseFakeFP16NNPI does, bit for bit.
    `"float32"` is faster and more accurate.
    """
    _check_forms(table, weights, indices, lengths, accumulate)
    return _sum_bags(table, weights, indices, lengths, accumulate)


def _packed_rows(table: torch.Tensor) -> torch.Tensor:
    _check_floats(table)
    return table.new_empty((table.shape[0], table.shape[1] // 2 + _TRAILER), dtype=torch.uint8)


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


def _bag_sums(
    table: torch.Tensor, weights: torch.Tensor, indices: torch.Tensor, lengths: torch.Tensor, accumulate: str
) -> torch.Tensor:
    _check_forms(table, weights, indices, lengths, accumulate)
    return table.new_empty((lengths.shape[0], 2 * (table.shape[1] - _TRAILER)), dtype=torch.float32)


@host_op("sparse_lengths_weighted_sum_4bit", _bag_sums)
def _sum_bags(
    table: torch.Tensor, weights: torch.Tensor, indices: torch.Tensor, lengths: torch.Tensor, accumulate: str
) -> torch.Tensor:
    _check_forms(table, weights, indices, lengths, accumulate)
    indices, lengths = indices.cpu().long(), lengths.cpu().long()
    _check_bags(len(table), indices, lengths)
    if len(lengths) == 0:
        return weights.new_zeros((0, 2 * (table.shape[1] - _TRAILER)), device=table.device)
    if len(table) == 0:  # every bag is empty, but a kernel cannot take an empty tensor
        table = table.new_zeros((1, table.shape[1]))
    places, depths, slots = _lay_out(lengths)
    shape = (min(len(lengths), _TILE), max(sum(depths), 1))
    tiled_indices = torch.full(shape, -1, dtype=torch.int32).index_put_(slots, indices.int())
    tiled_weights = torch.zeros(shape, dtype=torch.float32).index_put_(slots, weights.cpu())
    kernel, device = load_kernel("embedding_bag", "embedding_bag_4bit"), table.device
    sums = kernel(
        table.contiguous(), tiled_indices.to(device), tiled_weights.to(device), depths, accumulate == "float16"
    )
    return torch.index_select(sums, 0, places.to(device))


def _lay_out(lengths: torch.Tensor) -> tuple[torch.Tensor, tuple[int, ...], tuple[torch.Tensor, torch.Tensor]]:
    """Each bag's place, each tile's depth, and each entry's (row, column). Like lengths share a tile, to pad less."""
    ordered, order = lengths.sort(descending=True, stable=True)
    places = torch.empty_like(order).scatter_(0, order, torch.arange(len(order)))
    depths = (ordered[::_TILE] + 1) // 2 * 2
    first_columns = (depths.cumsum(0) - depths)[places // _TILE]
    shifts = (first_columns - (lengths.cumsum(0) - lengths)).repeat_interleave(lengths)
    slots = (places % _TILE).repeat_interleave(lengths), torch.arange(len(shifts)) + shifts
    return places, tuple(depths.tolist()), slots


def _check_floats(table: torch.Tensor) -> None:
    require_tensors(table=table)
    if not table.is_floating_point():
        raise TypeError(f"quantize_4bit_rowwise needs a floating-point table, not {table.dtype}")
    if table.ndim != 2 or table.shape[1] == 0 or table.shape[1] % 2:
        raise ValueError(f"the table must be (rows, D) with D even and at least 2, not {tuple(table.shape)}")


def _check_forms(
    table: torch.Tensor, weights: torch.Tensor, indices: torch.Tensor, lengths: torch.Tensor, accumulate: str
) -> None:
    if accumulate not in ("float16", "float32"):
        raise ValueError(f"accumulate is 'float16' or 'float32', not {accumulate!r}")
    require_tensors(table=table)
    require_beside({"table": table}, weights=weights, indices=indices, lengths=lengths)
    if table.dtype != torch.uint8:
        raise TypeError(f"the table must be uint8, as quantize_4bit_rowwise returns it, not {table.dtype}")
    if table.ndim != 2 or table.shape[1] <= _TRAILER:
        raise ValueError(f"the table must be (rows, D/2 + 4) with D at least 2, not {tuple(table.shape)}")
    if (width := 2 * (table.shape[1] - _TRAILER)) > _MAX_WIDTH or table.shape[0] > _MAX_ROWS:
        raise ValueError(f"the table is {len(table):,} x {width:,}; the limit is {_MAX_ROWS:,} x {_MAX_WIDTH:,}")
    vectors = ("weights", weights, (torch.float32,)), ("indices", indices, _INTEGERS), ("lengths", lengths, _INTEGERS)
    for name, vector, dtypes in vectors:
        if vector.dtype not in dtypes:
            raise TypeError(f"{name} must be {' or '.join(map(str, dtypes))}, not {vector.dtype}")
        if vector.ndim != 1:
            raise ValueError(f"{name} must have one axis, not shape {tuple(vector.shape)}")
    if weights.shape != indices.shape:
        raise ValueError(f"there are {len(weights):,} weights for {len(indices):,} indices")


def _check_bags(rows: int, indices: torch.Tensor, lengths: torch.Tensor) -> None:
    if (bad := lengths < 0).any():
        raise ValueError(f"lengths[{_first(bad)}] is {int(lengths[bad][0])}, but a length cannot be negative")
    if (total := sum(lengths.tolist())) != len(indices):
        raise ValueError(f"the lengths add up to {total:,}, but there are {len(indices):,} indices")
    if (bad := (indices < 0) | (indices >= rows)).any():
        index = int(indices[bad][0])
        raise ValueError(f"index {index} at indices[{_first(bad)}] is out of range for a table of {rows} rows")


def _first(flags: torch.Tensor) -> int:
    return int(flags.nonzero()[0, 0])
