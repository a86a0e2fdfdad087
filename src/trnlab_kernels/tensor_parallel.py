"""Matmuls whose operands are sharded over several ranks, fused with the collective that completes them."""

from __future__ import annotations

from typing import Any

import nki
import nki.collectives as ncc
import nki.isa as nisa
import nki.language as nl

from trnlab_kernels.tiles import BANK, P_MAX, cast, has_lnc_module, load


@nki.jit
def row_parallel_matmul(x_t: Any, w: Any, replica_group: Any) -> Any:
    """The sum over the group's ranks of x_t.T @ w, on every rank.

    In:  this rank's rows of the contraction: x_t [K, M] and w [K, N], of one float type in HBM.
    Out: [M, N] in that type. The partial sums are reduced in float32 and rounded once.
    """
    shape = (x_t.shape[1], w.shape[1])
    partial_hbm, total_hbm = _scratch(shape, nl.float32, "partial"), _scratch(shape, nl.float32, "total")
    out_hbm = nl.ndarray(shape, dtype=x_t.dtype, buffer=nl.shared_hbm, name="out")
    for columns in _own_columns(shape[1]):
        w_tiles = _load_columns(w, columns)
        for rows in _blocks(0, shape[0], P_MAX):
            nisa.dma_copy(dst=partial_hbm[rows, columns], src=_product(_load_columns(x_t, rows), w_tiles, nl.float32))
    _wait_for_other_core(partial_hbm)
    ncc.all_reduce(srcs=[partial_hbm], dsts=[total_hbm], replica_group=replica_group, op=nl.add)
    for columns in _own_columns(shape[1]):
        for rows in _blocks(0, shape[0], P_MAX):
            nisa.dma_copy(dst=out_hbm[rows, columns], src=cast(load(total_hbm[rows, columns]), x_t.dtype))
    return out_hbm


@nki.jit
def ring_gather_matmul(x_t: Any, w: Any, ranks: int) -> Any:
    """Every rank's x_t.T @ this rank's w. The shards of x travel round a ring while the last one is multiplied.

    In:  this rank's tokens x_t [K, M] and its columns w [K, N], of one float type in HBM; w must fit in SBUF.
    Out: [ranks, M, N] in that type, where out[r] is the product for rank r's tokens.
    """
    tokens, width = x_t.shape[1], w.shape[1]
    group = ncc.ReplicaGroup([list(range(ranks))])
    here_hbm, next_hbm = _scratch(x_t.shape, x_t.dtype, "even"), _scratch(x_t.shape, x_t.dtype, "odd")
    out_hbm = nl.ndarray((ranks, tokens, width), dtype=x_t.dtype, buffer=nl.shared_hbm, name="out")
    if nl.program_id(0) == 0:
        nisa.dma_copy(dst=here_hbm, src=x_t)  # a collective cannot read an argument
    _wait_for_other_core(here_hbm)
    own_columns = _own_columns(width)
    w_tiles = []
    for columns in own_columns:
        w_tiles.append(_load_columns(w, columns))
    for step in range(ranks):
        if step + 1 < ranks:
            ncc.collective_permute_implicit([[here_hbm]], [[next_hbm]], replica_group=group)
        owner = ncc.collective_permute_implicit_current_processing_rank_id(iteration_id=step, replica_group=group)
        for rows in _blocks(0, tokens, P_MAX):
            x_tiles = _load_columns(here_hbm, rows)
            for index in range(len(own_columns)):
                product_sb = _product(x_tiles, w_tiles[index], x_t.dtype)
                pattern = [[width, product_sb.shape[0]], [1, product_sb.shape[1]]]
                offset = rows.start * width + own_columns[index].start
                nisa.dma_copy(
                    dst=out_hbm.ap(pattern, offset=offset, scalar_offset=owner, indirect_dim=0), src=product_sb
                )
        here_hbm, next_hbm = next_hbm, here_hbm
    return out_hbm


def _scratch(shape: tuple[int, ...], dtype: Any, name: str) -> Any:
    """One buffer for the rank. At LNC 1, a collective's source must be private."""
    return nl.ndarray(shape, dtype=dtype, buffer=nl.shared_hbm if nl.num_programs(0) > 1 else nl.private_hbm, name=name)


def _wait_for_other_core(data_hbm: Any) -> None:
    if nl.num_programs(0) > 1:
        (nki.lnc if has_lnc_module() else nisa).core_barrier(data=data_hbm, cores=(0, 1))


def _blocks(start: int, stop: int, size: int) -> list[slice]:
    blocks = []
    for first in range(start, stop, size):
        blocks.append(slice(first, min(first + size, stop)))
    return blocks


def _own_columns(width: int) -> list[slice]:
    share = (width + nl.num_programs(0) - 1) // nl.num_programs(0)
    return _blocks(nl.program_id(0) * share, min((nl.program_id(0) + 1) * share, width), BANK)


def _load_columns(source_hbm: Any, columns: slice) -> list[Any]:
    """One tile for each 128 rows of the contraction."""
    tiles = []
    for rows in _blocks(0, source_hbm.shape[0], P_MAX):
        tiles.append(load(source_hbm[rows, columns]))
    return tiles


def _product(x_tiles: list[Any], w_tiles: list[Any], dtype: Any) -> Any:
    sum_psum = nl.ndarray((x_tiles[0].shape[1], w_tiles[0].shape[1]), dtype=nl.float32, buffer=nl.psum)
    for index in range(len(x_tiles)):
        nisa.nc_matmul(dst=sum_psum, stationary=x_tiles[index], moving=w_tiles[index], accumulate=index > 0)
    return cast(sum_psum, dtype)
