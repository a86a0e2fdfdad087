"""Tiling, loading and projecting, as all of the encoder's kernels do it."""

from __future__ import annotations

from typing import TypeAlias

import nki.isa as nisa
import nki.language as nl

from trnlab_kernels.tiles import BANK, P_MAX, load

Tensor: TypeAlias = nl.NkiTensor
Span = tuple[int, int]

_TRANSPOSE_ALIGNMENT = 16
"""In bfloat16 values: AWS's kernels start each row that a DMA transposes into at a multiple of 32 bytes."""


def sbuf(shape: tuple[int, ...], dtype: str = nl.bfloat16) -> Tensor:
    return nl.ndarray(shape, dtype=dtype, buffer=nl.sbuf)


def psum(rows: int, columns: int) -> Tensor:
    return nl.ndarray((rows, columns), dtype=nl.float32, buffer=nl.psum)


def largest_divisor(number: int, limit: int) -> int:
    divisor = 1
    for candidate in range(1, limit + 1):
        if number % candidate == 0:
            divisor = candidate
    return divisor


def spans(start: int, stop: int, size: int) -> list[Span]:
    """A range cut into pieces of `size`. The last may be shorter."""
    pieces = []
    for first in range(start, stop, size):
        pieces.append((first, min(first + size, stop)))
    return pieces


def bank_spans(width: int) -> list[Span]:
    """A row cut evenly into the fewest pieces that each fit a PSUM bank."""
    count = (width + BANK - 1) // BANK
    return spans(0, width, (width + count - 1) // count)


def core_share(count: int) -> Span:
    """This core's part of `count` items."""
    core, cores = nl.program_id(0), nl.num_programs(0)
    return count * core // cores, count * (core + 1) // cores


def load_transposed(matrix_hbm: Tensor, depth: int) -> Tensor:
    """A matrix [R, C] as [depth, C / depth, R]: its columns lie on the partitions, ready to be contracted."""
    rows, columns = matrix_hbm.shape
    aligned = (rows + _TRANSPOSE_ALIGNMENT - 1) // _TRANSPOSE_ALIGNMENT * _TRANSPOSE_ALIGNMENT
    tile_sb = sbuf((depth, columns // depth, aligned))[:, :, 0:rows]
    nisa.dma_transpose(dst=tile_sb, src=matrix_hbm.reshape((rows, columns // depth, depth)), axes=(2, 1, 0))
    return tile_sb


def load_in_every_row(vector_hbm: Tensor) -> Tensor:
    """A vector [N] as [128, N]."""
    return load(vector_hbm.ap([[0, P_MAX], [1, vector_hbm.shape[0]]]))


def load_as_columns(vector_hbm: Tensor, depth: int) -> Tensor:
    """A vector [N] as [depth, N / depth]."""
    return load(vector_hbm.ap([[1, depth], [depth, vector_hbm.shape[0] // depth]]))


def matmul(left_sb: Tensor, right_sb: Tensor) -> Tensor:
    """left.T @ right in a PSUM bank, for operands [depth, chunks, M] and [depth, chunks, N]."""
    result_psum = psum(left_sb.shape[2], right_sb.shape[2])
    matmul_into(result_psum, left_sb, right_sb)
    return result_psum


def matmul_into(dst_psum: Tensor, left_sb: Tensor, right_sb: Tensor) -> None:
    for chunk in range(left_sb.shape[1]):
        nisa.nc_matmul(dst_psum, left_sb[:, chunk, :], right_sb[:, chunk, :], accumulate=chunk > 0)
