"""Fused self-attention for Stable Diffusion's head sizes. Scores never leave the chip.

A tile of queries meets a chunk of keys in four stages, each mainly on another engine: score, weigh, flip and gather.
The stages run a few chunks apart, so that every engine has work that does not wait for another.

The Tensor Engine takes four times as long over float32 as over 16 bits, and compilers refuse tfloat32. So Q, K and V in
float32 are each split into two bfloat16 terms, which keep their range and 16 of their bits. The weights have a known
range, so float16 holds them, with 11 bits.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import nki
import nki.isa as nisa
import nki.language as nl

from trnlab_kernels.tiles import BANK, P_MAX, is_trn1, load, sbuf

MAX_HEAD = 256
PIECE = BANK  # keys that pass through PSUM at a time
CHUNK = 4 * PIECE  # keys in one step of the pipeline
LOAD = 2 * PIECE  # keys in one DMA
SECTION_BYTES = 128 * 1024  # of each SBUF partition, for everything that grows with the number of keys
TILES_IN_FLIGHT = 16  # query tiles whose running results stay on chip while the key sections go by
BAND = 4  # query tiles that are loaded and stored together, since a DMA costs about the same for one
LIFT = 6.931472  # log(1024): weights in float16 are this much larger, so that the small ones keep their bits


@dataclass
class Plan(nl.NKIObject):
    scale: float
    dtype: Any  # of the weights
    tensor_blocks: int
    lag: int


@dataclass
class Section(nl.NKIObject):
    """A run of keys and their values, in SBUF."""

    keys_sb: list[Any]  # for each load, and each 128 of the head: [head, terms, keys]
    values_sb: Any  # [128, key tiles, terms, head]
    count: int


@dataclass
class Band(nl.NKIObject):
    """Neighbouring queries and their results, each as a tile for each 128 of the head."""

    start: int
    count: int
    queries_sb: Any = None  # [head, terms, queries]
    results_sb: Any = None  # [head, queries]


@dataclass
class Queries(nl.NKIObject):
    """Up to 128 queries, and their softmax so far. Queries lie on partitions, so a row's maximum and sum are cheap."""

    band: Band
    start: int  # in the band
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
    maxima_sb: Any = None  # a column for each piece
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
def sd_attention(
    q: Any, k: Any, v: Any, scale: float = 0.125, tfloat32: bool = True, tensor_blocks: int = 2, lag: int = 3
) -> Any:
    """Return (softmax(scale * q.T @ k) @ v).T for each batch entry.

    In:  q [B, d, S], k [B, d, K] and v [B, K, d] in HBM, all float32, bfloat16 or float16; d <= 256.
    Out: [B, d, S] of the same type. Sums and the softmax are in float32. `tfloat32` says that the precision of that
         type is enough for float32, which is then multiplied in 16-bit terms; otherwise in full, and more slowly.
    Cores: the query tiles of all batch entries are split into two runs, so one entry also fills both.
    Settings: with 16-bit inputs, the Tensor Engine transposes `tensor_blocks` of a chunk's 16 blocks of weights, to
         relieve the DMA engines. The weights meet the values `lag` chunks after that.
    """
    batch, head, length = q.shape
    assert 0 <= tensor_blocks <= CHUNK // P_MAX, "tensor_blocks must be from 0 to 16"
    assert lag >= 0, "lag must not be negative"
    assert head <= MAX_HEAD, "sd_attention takes head sizes up to 256"
    out_hbm = nl.ndarray(q.shape, dtype=q.dtype, buffer=nl.shared_hbm)
    dtype = nl.float16 if tfloat32 and q.dtype == nl.float32 else q.dtype
    if is_trn1():  # its DMA engines transpose only from HBM
        tensor_blocks = CHUNK // P_MAX
    elif q.dtype == nl.float32:  # the Tensor Engine is the busiest, but DMA keeps up with only half of 32-bit weights
        tensor_blocks = 0 if tfloat32 else CHUNK // P_MAX // 2
    plan = Plan(scale, dtype, tensor_blocks, lag)
    cores, core = nl.num_programs(0), nl.program_id(0)
    height = min(P_MAX, ceil_div(length, cores if batch == 1 else 1))
    tiles = ceil_div(length, height)
    share = ceil_div(batch * tiles, cores)
    for b in range(batch):
        start = max(0, core * share - b * tiles) * height
        stop = min(length, ((core + 1) * share - b * tiles) * height)
        if start < stop:
            attend(q[b], k[b], v[b], out_hbm[b], query_tiles(start, stop, height), plan)
    return out_hbm


def query_tiles(start: int, stop: int, height: int) -> list[Queries]:
    tiles = []
    for first in range(start, stop, BAND * height):
        band = Band(first, min(BAND * height, stop - first))
        for offset in range(0, band.count, height):
            tiles.append(Queries(band, offset, min(height, band.count - offset)))
    return tiles


def ceil_div(a: int, b: int) -> int:
    return (a + b - 1) // b


def attend(q: Any, k: Any, v: Any, out: Any, queries: list[Queries], plan: Plan) -> None:
    head, keys, dtype = k.shape[0], k.shape[1], plan.dtype
    wide = q.dtype == nl.float32
    # For each key: its column of K and its row of V, and float32 scores for two tiles of queries.
    width = SECTION_BYTES // ((4 if wide else 2) * 2 * ceil_div(head, P_MAX) + 8) // CHUNK * CHUNK
    group = len(queries) if keys <= width else TILES_IN_FLIGHT
    for first in range(0, len(queries), group):
        band = queries[first].band  # the first matmul needs it, so it goes ahead of the keys
        band.queries_sb = load_columns(q, band.start, band.count, dtype)
        for start in range(0, keys, width):
            section = load_section(k, v, start, min(width, keys - start), dtype)
            chunks = []
            for tile in queries[first : min(first + group, len(queries))]:
                row = Row(tile, section, start + width >= keys)
                for column in range(0, section.count, CHUNK):
                    chunks.append(Chunk(row, column, min(CHUNK, section.count - column)))
            run_stages(chunks, q, out, plan)


def run_stages(chunks: list[Chunk], q: Any, out: Any, plan: Plan) -> None:
    weigh_lag = ceil_div(chunks[0].row.section.count, CHUNK) + 1  # a row's maximum needs all of its scores
    for now in range(len(chunks) + weigh_lag + 1 + plan.lag):
        if now < len(chunks):
            score(chunks[now], q, plan.scale, plan.dtype)
        due = now - weigh_lag
        if 0 <= due < len(chunks):
            weigh(chunks[due], plan.dtype)
        due -= 1
        if 0 <= due < len(chunks):
            flip(chunks[due], plan.tensor_blocks)
        due -= plan.lag
        if 0 <= due < len(chunks):
            gather(chunks[due], out)


def ends_row(chunk: Chunk) -> bool:
    return chunk.start + chunk.count == chunk.row.section.count


def per_query(row: Row, columns: int = 1) -> Any:
    return nl.ndarray((row.queries.count, columns), dtype=nl.float32, buffer=nl.sbuf)


def load_columns(matrix: Any, start: int, count: int, dtype: Any) -> list[Any]:
    """Columns of Q or K."""
    parts = []
    for first in range(0, matrix.shape[0], P_MAX):
        rows = min(P_MAX, matrix.shape[0] - first)
        parts.append(terms_for(matrix, (rows,), count, dtype))
        load_terms(parts[-1], matrix[nl.ds(first, rows), nl.ds(start, count)])
    return parts


def terms_for(source: Any, leading: tuple[int, ...], width: int, dtype: Any) -> Any:
    """A [*leading, terms, width] tile: one term if `source` has the weights' type, else two of bfloat16."""
    is_split = source.dtype != dtype
    trailing = (2 if is_split else 1, width)
    return sbuf(leading + trailing, nl.bfloat16 if is_split else dtype)


def load_terms(terms_sb: Any, source: Any) -> None:
    """The first term is `source` as rounded, and a second one is what the rounding left over."""
    axis = len(terms_sb.shape) - 2
    first_sb = terms_sb.select(axis, 0)
    if terms_sb.shape[axis] == 1:
        nisa.dma_copy(dst=first_sb, src=source)
        return
    whole_sb = load(source)
    nisa.activation(dst=first_sb, op=nl.copy, data=whole_sb)
    nisa.tensor_tensor(dst=terms_sb.select(axis, 1), data1=whole_sb, data2=first_sb, op=nl.subtract)


def load_section(k: Any, v: Any, start: int, count: int, dtype: Any) -> Section:
    keys_sb = []
    for column in range(0, count, LOAD):
        keys_sb.append(load_columns(k, start + column, min(LOAD, count - column), dtype))
    whole, rest = count // P_MAX, count % P_MAX
    values_sb = terms_for(v, (P_MAX, ceil_div(count, P_MAX)), v.shape[1], dtype)
    if whole > 0:
        tiled = v[nl.ds(start, whole * P_MAX), :].reshape_dim(0, (whole, P_MAX)).permute((1, 0, 2))
        load_terms(values_sb[:, 0:whole, :, :], tiled)
    if rest > 0:
        load_terms(values_sb[0:rest, whole, :, :], v[nl.ds(start + whole * P_MAX, rest), :])
    return Section(keys_sb, values_sb, count)


def score(chunk: Chunk, q: Any, scale: float, dtype: Any) -> None:
    """The scaled scores in SBUF and their row maximum, both from one pass of the Vector Engine."""
    row, band = chunk.row, chunk.row.queries.band
    if band.queries_sb == None:
        band.queries_sb = load_columns(q, band.start, band.count, dtype)
    if chunk.start == 0:
        row.maxima_sb = per_query(row, ceil_div(row.section.count, PIECE))
    chunk.tile_sb = per_query(row, chunk.count)
    for column in range(0, chunk.count, PIECE):
        piece = (chunk.start + column) // PIECE
        scores_psum = multiply(row.queries, row.section.keys_sb[piece * PIECE // LOAD], piece * PIECE % LOAD)
        scores_sb, maximum_sb = chunk.tile_sb[:, nl.ds(column, scores_psum.shape[1])], row.maxima_sb[:, nl.ds(piece, 1)]
        nisa.tensor_scalar_reduce(scores_sb, scores_psum, nl.multiply, scale, nl.maximum, maximum_sb)
    if ends_row(chunk):
        raise_maximum(row, dtype)


def multiply(queries: Queries, keys_sb: list[Any], first: int) -> Any:
    """Q.T @ a piece of K, as the sum of their terms' products. That of the two second terms is too small to count."""
    terms, count = keys_sb[0].shape[1], min(PIECE, keys_sb[0].shape[2] - first)
    scores_psum = nl.ndarray((queries.count, count), dtype=nl.float32, buffer=nl.psum)
    for part in range(len(keys_sb)):
        for left in range(terms):
            queries_sb = queries.band.queries_sb[part][:, left, nl.ds(queries.start, queries.count)]
            for right in range(terms - left):
                piece_sb = keys_sb[part][:, right, nl.ds(first, count)]
                nisa.nc_matmul(scores_psum, queries_sb, piece_sb, accumulate=part + left + right > 0)
    return scores_psum


def raise_maximum(row: Row, dtype: Any) -> None:
    queries = row.queries
    neg_max_sb, earlier_sb = per_query(row), queries.neg_max_sb
    nisa.tensor_reduce(dst=neg_max_sb, op=nl.maximum, data=row.maxima_sb, axis=1, negate=True)
    if dtype == nl.float16:
        nisa.tensor_scalar(dst=neg_max_sb, data=neg_max_sb, op0=nl.add, operand0=LIFT)
    if earlier_sb != None:
        nisa.tensor_tensor(dst=neg_max_sb, data1=neg_max_sb, data2=earlier_sb, op=nl.minimum)
        row.decay_sb = per_query(row)
        nisa.activation(dst=row.decay_sb, op=nl.exp, data=earlier_sb, scale=-1.0, bias=neg_max_sb)
    queries.neg_max_sb = neg_max_sb


def weigh(chunk: Chunk, dtype: Any) -> None:
    """exp(scores - maximum so far). The Scalar Engine's accumulator sums the row as it goes."""
    row, queries, scores_sb = chunk.row, chunk.row.queries, chunk.tile_sb
    chunk.tile_sb = nl.ndarray(scores_sb.shape, dtype=dtype, buffer=nl.sbuf)
    sum_sb = per_query(row) if ends_row(chunk) else None
    nisa.activation(
        dst=chunk.tile_sb,
        op=nl.exp,
        data=scores_sb,
        bias=queries.neg_max_sb,
        reduce_op=nl.add,
        reduce_res=sum_sb,
        reduce_cmd=nisa.reduce_cmd.reset_reduce if chunk.start == 0 else nisa.reduce_cmd.reduce,
    )
    if ends_row(chunk):
        if row.decay_sb != None:
            nisa.scalar_tensor_tensor(sum_sb, queries.sum_sb, nl.multiply, row.decay_sb, nl.add, sum_sb)
        queries.sum_sb = sum_sb


def flip(chunk: Chunk, tensor_blocks: int) -> None:
    """The next matmul contracts over keys, so they move to the partitions."""
    weights_sb, whole = chunk.tile_sb, chunk.count // P_MAX
    chunk.tile_sb = None
    chunk.flipped_sb = []
    middle = whole * tensor_blocks // (CHUNK // P_MAX) * P_MAX if weights_sb.shape[0] == P_MAX else whole * P_MAX
    for column in range(0, middle, PIECE):
        flip_blocks(chunk, weights_sb[:, column : min(middle, column + PIECE)], P_MAX, "scalar")
    if middle < whole * P_MAX:
        flip_blocks(chunk, weights_sb[:, middle : whole * P_MAX], P_MAX, "dma")
    if chunk.count % P_MAX > 0:
        flip_blocks(chunk, weights_sb[:, whole * P_MAX :], chunk.count % P_MAX, "vector")


def flip_blocks(chunk: Chunk, weights_sb: Any, size: int, route: str) -> None:
    rows, blocks = weights_sb.shape[0], weights_sb.shape[1] // size
    flipped_sb = nl.ndarray((size, blocks, rows), dtype=weights_sb.dtype, buffer=nl.sbuf)
    transpose(flipped_sb, weights_sb, route)
    for block in range(blocks):
        chunk.flipped_sb.append(flipped_sb[:, block, :])


def transpose(flipped_sb: Any, tile_sb: Any, route: str) -> None:
    """[rows, blocks * n] to [n, blocks, rows] in SBUF: by DMA, or by the Tensor Engine and a copy out of PSUM."""
    size, blocks, rows = flipped_sb.shape
    if route == "dma":
        nisa.dma_transpose(dst=flipped_sb, src=tile_sb.reshape_dim(1, (blocks, size)), axes=(2, 1, 0))
        return
    # At full width, each block starts on a multiple of four bytes and lies in one bank, as PSUM requires.
    dtype = nl.float32 if is_trn1() else tile_sb.dtype
    flipped_psum = nl.ndarray((size, blocks, P_MAX), dtype=dtype, buffer=nl.psum)[:, :, 0:rows]
    for block in range(blocks):
        nisa.nc_transpose(flipped_psum[:, block, :], tile_sb[:, nl.ds(block * size, size)], engine=nisa.engine.tensor)
    if route == "scalar":
        nisa.activation(dst=flipped_sb, op=nl.copy, data=flipped_psum)
    else:
        nisa.tensor_copy(dst=flipped_sb, src=flipped_psum, engine=nisa.engine.vector)


def gather(chunk: Chunk, out: Any) -> None:
    """weights @ values, summed over the row in PSUM and over the sections in SBUF."""
    row, queries = chunk.row, chunk.row.queries
    _, _, terms, head = row.section.values_sb.shape
    if chunk.start == 0:
        row.weighted_psum = nl.ndarray((queries.count, terms * head), dtype=nl.float32, buffer=nl.psum)
    for block in range(len(chunk.flipped_sb)):
        weights_sb, tile = chunk.flipped_sb[block], chunk.start // P_MAX + block
        values_sb = row.section.values_sb[0 : weights_sb.shape[0], tile, :, :].flatten_dims(1, 2)
        nisa.nc_matmul(row.weighted_psum, weights_sb, values_sb, accumulate=tile > 0)
    chunk.flipped_sb = None
    if not ends_row(chunk):
        return
    weighted = row.weighted_psum
    if terms > 1:
        weighted = per_query(row, head)
        by_term = row.weighted_psum.reshape_dim(1, (terms, head)).permute((0, 2, 1))
        nisa.tensor_reduce(dst=weighted, op=nl.add, data=by_term, axis=2)
    if row.decay_sb != None:
        nisa.scalar_tensor_tensor(queries.weighted_sb, queries.weighted_sb, nl.multiply, row.decay_sb, nl.add, weighted)
        weighted = queries.weighted_sb
    elif not row.is_last:
        queries.weighted_sb = per_query(row, head)
        nisa.tensor_copy(dst=queries.weighted_sb, src=weighted)
    if row.is_last:
        store(row, weighted, out)


def store(row: Row, weighted: Any, out: Any) -> None:
    queries, band, head = row.queries, row.queries.band, out.shape[0]
    inverse_sb = per_query(row)
    nisa.reciprocal(dst=inverse_sb, data=queries.sum_sb)
    result_sb = nl.ndarray((queries.count, head), dtype=out.dtype, buffer=nl.sbuf)
    nisa.activation(dst=result_sb, op=nl.copy, data=weighted, scale=inverse_sb)
    if queries.start == 0:
        band.results_sb = []
        for first in range(0, head, P_MAX):
            band.results_sb.append(sbuf((min(P_MAX, head - first), band.count), out.dtype))
    for part in range(len(band.results_sb)):
        part_sb = band.results_sb[part]
        rows = nl.ds(part * P_MAX, part_sb.shape[0])
        transpose(part_sb[:, nl.ds(queries.start, queries.count)].expand_dim(1), result_sb[:, rows], "vector")
        if queries.start + queries.count == band.count:
            nisa.dma_copy(dst=out[rows, nl.ds(band.start, band.count)], src=part_sb)
