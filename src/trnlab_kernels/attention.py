"""Fused self-attention for Stable Diffusion's head sizes. Scores never leave the chip.

A tile of queries meets a chunk of keys in four stages, each mainly on another engine: score, weigh, flip and gather.
The stages run a few chunks apart, so that every engine has work that does not wait for another.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import nki
import nki.isa as nisa
import nki.language as nl

P_MAX = 128
MAX_HEAD = 256
BANK = 512  # float32 elements in a PSUM bank, and the widest matmul
CHUNK = 2 * BANK
SECTION_BYTES = 128 * 1024  # of each SBUF partition, for everything that grows with the number of keys
TILES_IN_FLIGHT = 16  # query tiles whose running results stay on chip while the key sections go by
FLIP_LAG, GATHER_LAG = 1, 2  # chunks by which each of the last two stages trails the one before
NARROW_ROUTES = (
    "dma",
    "dma",
    "dma",
    "scalar",
)  # who carries transposed weights to SBUF, in turn, so that the engines end together
WIDE_ROUTES = ("scalar", "dma")


@dataclass
class Section(nl.NKIObject):
    """A run of keys and their values, in SBUF."""

    keys_sb: list[Any]  # for each 128 of the head: [head, keys]
    values_sb: Any  # [128, key tiles, head]
    count: int


@dataclass
class Queries(nl.NKIObject):
    """Up to 128 queries, and their softmax so far. Queries lie on partitions, so a row's maximum and sum are cheap."""

    start: int
    count: int
    neg_max_sb: Any = None
    sum_sb: Any = None
    weighted_sb: Any = None


@dataclass
class Row(nl.NKIObject):
    """One tile of queries against one section."""

    queries: Queries
    section: Section
    is_last: bool
    queries_sb: Any = None
    maxima_sb: Any = None  # a column for each chunk
    decay_sb: Any = None  # what this section's larger maximum does to the earlier sections' results
    weighted_psum: Any = None


@dataclass
class Chunk(nl.NKIObject):
    row: Row
    start: int
    count: int
    tile_sb: Any = None  # the scores, then the weights
    flipped_sb: Any = None  # a [keys, queries] tile of weights for each 128 keys


@nki.jit
def sd_attention(q: Any, k: Any, v: Any, scale: float = 0.125) -> Any:
    """Return (softmax(scale * q.T @ k) @ v).T for each batch entry.

    In:  q [B, d, S], k [B, d, K] and v [B, K, d] in HBM, all float32, bfloat16 or float16; d <= 256.
    Out: [B, d, S] of the same type. Float32 is multiplied in tfloat32; sums and the softmax are in float32.
    Cores: the query tiles of all batch entries are dealt out in two runs, so one entry also fills both.
    """
    batch, head, length = q.shape
    assert head <= MAX_HEAD, "sd_attention takes head sizes up to 256"
    out_hbm = nl.ndarray(q.shape, dtype=q.dtype, buffer=nl.shared_hbm)
    cores, core = nl.num_programs(0), nl.program_id(0)
    height = min(P_MAX, ceil_div(length, cores if batch == 1 else 1))
    tiles = ceil_div(length, height)
    share = ceil_div(batch * tiles, cores)
    for b in range(batch):
        queries = []
        for tile in range(max(0, core * share - b * tiles), min(tiles, (core + 1) * share - b * tiles)):
            queries.append(Queries(tile * height, min(height, length - tile * height)))
        if len(queries) > 0:
            attend(q[b], k[b], v[b], out_hbm[b], queries, scale)
    return out_hbm


def ceil_div(a: int, b: int) -> int:
    return (a + b - 1) // b


def attend(q: Any, k: Any, v: Any, out: Any, queries: list[Queries], scale: float) -> None:
    head, keys = k.shape
    wide = q.dtype == nl.float32
    dtype = nl.tfloat32 if wide else q.dtype
    # For each key: its column of K and its row of V, and float32 scores for two tiles of queries.
    width = SECTION_BYTES // ((4 if wide else 2) * 2 * ceil_div(head, P_MAX) + 8) // CHUNK * CHUNK
    group = len(queries) if keys <= width else TILES_IN_FLIGHT
    for first in range(0, len(queries), group):
        for start in range(0, keys, width):
            section = load_section(k, v, start, min(width, keys - start), dtype)
            chunks = []
            for tile in queries[first : first + group]:
                row = Row(tile, section, start + width >= keys)
                for column in range(0, section.count, CHUNK):
                    chunks.append(Chunk(row, column, min(CHUNK, section.count - column)))
            run_stages(chunks, q, out, scale, dtype)


def run_stages(chunks: list[Chunk], q: Any, out: Any, scale: float, dtype: Any) -> None:
    weigh_lag = ceil_div(chunks[0].row.section.count, CHUNK) + 1  # a row's maximum needs all of its scores
    routes = WIDE_ROUTES if dtype == nl.tfloat32 else NARROW_ROUTES
    for now in range(len(chunks) + weigh_lag + FLIP_LAG + GATHER_LAG):
        if now < len(chunks):
            score(chunks[now], q, scale, dtype)
        due = now - weigh_lag
        if 0 <= due < len(chunks):
            weigh(chunks[due], dtype)
        due -= FLIP_LAG
        if 0 <= due < len(chunks):
            flip(chunks[due], routes[due % len(routes)])
        due -= GATHER_LAG
        if 0 <= due < len(chunks):
            gather(chunks[due], out)


def is_trn1() -> bool:
    return bool(nisa.get_nc_version() == nisa.nc_version.gen2)


def ends_row(chunk: Chunk) -> bool:
    return chunk.start + chunk.count == chunk.row.section.count


def per_query(row: Row, columns: int = 1) -> Any:
    return nl.ndarray((row.queries.count, columns), dtype=nl.float32, buffer=nl.sbuf)


def load_columns(matrix: Any, start: int, count: int, dtype: Any) -> list[Any]:
    """Columns of Q or K, as a tile for each 128 of the head."""
    parts = []
    for first in range(0, matrix.shape[0], P_MAX):
        part_sb = nl.ndarray((min(P_MAX, matrix.shape[0] - first), count), dtype=dtype, buffer=nl.sbuf)
        nisa.dma_copy(dst=part_sb, src=matrix[nl.ds(first, part_sb.shape[0]), nl.ds(start, count)])
        parts.append(part_sb)
    return parts


def load_section(k: Any, v: Any, start: int, count: int, dtype: Any) -> Section:
    keys_sb = load_columns(k, start, count, dtype)
    whole, rest = count // P_MAX, count % P_MAX
    values_sb = nl.ndarray((P_MAX, ceil_div(count, P_MAX), v.shape[1]), dtype=dtype, buffer=nl.sbuf)
    if whole > 0:
        tiled = v[nl.ds(start, whole * P_MAX), :].reshape_dim(0, (whole, P_MAX)).permute((1, 0, 2))
        nisa.dma_copy(dst=values_sb[:, 0:whole, :], src=tiled)
    if rest > 0:
        nisa.dma_copy(dst=values_sb[0:rest, whole, :], src=v[nl.ds(start + whole * P_MAX, rest), :])
    return Section(keys_sb, values_sb, count)


def score(chunk: Chunk, q: Any, scale: float, dtype: Any) -> None:
    """The scaled scores in SBUF and their row maximum, both from one pass of the Vector Engine."""
    row = chunk.row
    if chunk.start == 0:
        row.queries_sb = load_columns(q, row.queries.start, row.queries.count, dtype)
        row.maxima_sb = per_query(row, ceil_div(row.section.count, CHUNK))
    scores_psum = nl.ndarray((row.queries.count, chunk.count), dtype=nl.float32, buffer=nl.psum)
    for column in range(0, chunk.count, BANK):
        columns = min(BANK, chunk.count - column)
        for part in range(len(row.queries_sb)):
            keys_sb = row.section.keys_sb[part][:, nl.ds(chunk.start + column, columns)]
            nisa.nc_matmul(scores_psum[:, nl.ds(column, columns)], row.queries_sb[part], keys_sb, accumulate=part > 0)
    chunk.tile_sb = per_query(row, chunk.count)
    maximum_sb = row.maxima_sb[:, nl.ds(chunk.start // CHUNK, 1)]
    nisa.tensor_scalar_reduce(chunk.tile_sb, scores_psum, nl.multiply, scale, nl.maximum, maximum_sb)
    if ends_row(chunk):
        raise_maximum(row)


def raise_maximum(row: Row) -> None:
    neg_max_sb, earlier_sb = per_query(row), row.queries.neg_max_sb
    nisa.tensor_reduce(dst=neg_max_sb, op=nl.maximum, data=row.maxima_sb, axis=1, negate=True)
    if earlier_sb != None:
        nisa.tensor_tensor(dst=neg_max_sb, data1=neg_max_sb, data2=earlier_sb, op=nl.minimum)
        row.decay_sb = per_query(row)
        nisa.activation(dst=row.decay_sb, op=nl.exp, data=earlier_sb, scale=-1.0, bias=neg_max_sb)
    row.queries.neg_max_sb = neg_max_sb


def weigh(chunk: Chunk, dtype: Any) -> None:
    """exp(scores - maximum so far). The Scalar Engine's accumulator sums the row as it goes."""
    row, scores_sb = chunk.row, chunk.tile_sb
    chunk.tile_sb = nl.ndarray(scores_sb.shape, dtype=dtype, buffer=nl.sbuf)
    sum_sb = per_query(row) if ends_row(chunk) else None
    nisa.activation(
        dst=chunk.tile_sb,
        op=nl.exp,
        data=scores_sb,
        bias=row.queries.neg_max_sb,
        reduce_op=nl.add,
        reduce_res=sum_sb,
        reduce_cmd=nisa.reduce_cmd.reset_reduce if chunk.start == 0 else nisa.reduce_cmd.reduce,
    )
    if ends_row(chunk):
        if row.decay_sb != None:
            nisa.scalar_tensor_tensor(sum_sb, row.queries.sum_sb, nl.multiply, row.decay_sb, nl.add, sum_sb)
        row.queries.sum_sb = sum_sb


def flip(chunk: Chunk, route: str) -> None:
    """The next product contracts over keys, so they move to the partitions."""
    weights_sb, whole = chunk.tile_sb, chunk.count // P_MAX
    chunk.tile_sb, chunk.flipped_sb = None, []
    blocks = BANK // P_MAX if weights_sb.dtype == nl.tfloat32 or is_trn1() else CHUNK // P_MAX  # a PSUM bank's worth
    for first in range(0, whole, blocks):
        count = min(blocks, whole - first)
        flipped_sb = transpose(weights_sb[:, nl.ds(first * P_MAX, count * P_MAX)], count, route)
        for block in range(count):
            chunk.flipped_sb.append(flipped_sb[:, block, :])
    if chunk.count % P_MAX > 0:
        chunk.flipped_sb.append(transpose(weights_sb[:, whole * P_MAX :], 1, "vector")[:, 0, :])


def transpose(tile_sb: Any, blocks: int, route: str) -> Any:
    """[rows, blocks * n] to [n, blocks, rows] in SBUF: by DMA, or by the Tensor Engine and a copy out of PSUM."""
    rows, size = tile_sb.shape[0], tile_sb.shape[1] // blocks
    flipped_sb = nl.ndarray((size, blocks, rows), dtype=tile_sb.dtype, buffer=nl.sbuf)
    if route == "dma" and rows == P_MAX:
        nisa.dma_transpose(dst=flipped_sb, src=tile_sb.reshape_dim(1, (blocks, size)), axes=(2, 1, 0))
        return flipped_sb
    # Each block starts on a multiple of four bytes, as PSUM requires.
    dtype = nl.float32 if is_trn1() else tile_sb.dtype
    flipped_psum = nl.ndarray((size, blocks, rows + rows % 2), dtype=dtype, buffer=nl.psum)[:, :, 0:rows]
    for block in range(blocks):
        nisa.nc_transpose(flipped_psum[:, block, :], tile_sb[:, nl.ds(block * size, size)], engine=nisa.engine.tensor)
    if route == "scalar":
        nisa.activation(dst=flipped_sb, op=nl.copy, data=flipped_psum)
    else:
        nisa.tensor_copy(dst=flipped_sb, src=flipped_psum, engine=nisa.engine.vector)
    return flipped_sb


def gather(chunk: Chunk, out: Any) -> None:
    """weights @ values, summed over the row in PSUM and over the sections in SBUF."""
    row, queries = chunk.row, chunk.row.queries
    if chunk.start == 0:
        row.weighted_psum = nl.ndarray((queries.count, out.shape[0]), dtype=nl.float32, buffer=nl.psum)
    for block in range(len(chunk.flipped_sb)):
        weights_sb, tile = chunk.flipped_sb[block], chunk.start // P_MAX + block
        values_sb = row.section.values_sb[0 : weights_sb.shape[0], tile, :]
        nisa.nc_matmul(row.weighted_psum, weights_sb, values_sb, accumulate=tile > 0)
    chunk.flipped_sb = None
    if not ends_row(chunk):
        return
    weighted = row.weighted_psum
    if row.decay_sb != None:
        nisa.scalar_tensor_tensor(queries.weighted_sb, queries.weighted_sb, nl.multiply, row.decay_sb, nl.add, weighted)
        weighted = queries.weighted_sb
    elif not row.is_last:
        queries.weighted_sb = per_query(row, out.shape[0])
        nisa.tensor_copy(dst=queries.weighted_sb, src=weighted)
    if row.is_last:
        store(row, weighted, out)


def store(row: Row, weighted: Any, out: Any) -> None:
    queries, head = row.queries, out.shape[0]
    inverse_sb = per_query(row)
    nisa.reciprocal(dst=inverse_sb, data=queries.sum_sb)
    result_sb = nl.ndarray((queries.count, head), dtype=out.dtype, buffer=nl.sbuf)
    nisa.activation(dst=result_sb, op=nl.copy, data=weighted, scale=inverse_sb)
    for first in range(0, head, P_MAX):
        rows = min(P_MAX, head - first)
        flipped_sb = transpose(result_sb[:, nl.ds(first, rows)], 1, "vector")
        nisa.dma_copy(dst=out[nl.ds(first, rows), nl.ds(queries.start, queries.count)], src=flipped_sb[:, 0, :])
