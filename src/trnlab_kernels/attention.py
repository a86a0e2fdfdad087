"""Fused self-attention for Stable Diffusion's head sizes. Scores never leave the chip."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import nki
import nki.isa as nisa
import nki.language as nl

P_MAX = 128
MAX_HEAD = 256
BANK = 512  # float32 elements in a PSUM bank, and the widest matmul
SCORE_CHUNK = 2 * BANK  # scores leave PSUM two banks at a time, which halves the Vector Engine's start-ups
SECTION_BYTES = 160 * 1024  # of each SBUF partition, for everything that grows with the number of keys
TILES_IN_FLIGHT = 16  # query tiles whose running results stay on chip while the key sections go by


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
class Step(nl.NKIObject):
    """One tile of queries against one section."""

    queries: Queries
    section: Section
    is_last: bool
    weights_sb: Any = None
    decay_sb: Any = None  # what this section's larger maximum does to the earlier sections' results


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
    # For each key: its column of K and row of V, three tiles of weights in flight, and two of float32 scores.
    key_bytes = (4 if wide else 2) * (2 * ceil_div(head, P_MAX) + 4) + 8
    width = SECTION_BYTES // key_bytes // SCORE_CHUNK * SCORE_CHUNK
    group = len(queries) if keys <= width else TILES_IN_FLIGHT
    for first in range(0, len(queries), group):
        for start in range(0, keys, width):
            section = load_section(k, v, start, min(width, keys - start), dtype)
            steps = []
            for tile in queries[first : first + group]:
                steps.append(Step(tile, section, start + width >= keys))
            # A tile's softmax is issued a step ahead of its values, so that no engine waits for another.
            for i in range(len(steps) + 1):
                if i < len(steps):
                    weigh(steps[i], score(q, steps[i], scale, dtype), dtype)
                if i > 0:
                    gather_values(steps[i - 1], out)


def load_section(k: Any, v: Any, start: int, count: int, dtype: Any) -> Section:
    head = k.shape[0]
    keys_sb = []
    for row in range(0, head, P_MAX):
        rows = min(P_MAX, head - row)
        part_sb = nl.ndarray((rows, count), dtype=dtype, buffer=nl.sbuf)
        nisa.dma_copy(dst=part_sb, src=k[nl.ds(row, rows), nl.ds(start, count)])
        keys_sb.append(part_sb)
    whole, rest = count // P_MAX, count % P_MAX
    values_sb = nl.ndarray((P_MAX, ceil_div(count, P_MAX), head), dtype=dtype, buffer=nl.sbuf)
    if whole > 0:
        tiled = v[nl.ds(start, whole * P_MAX), :].reshape_dim(0, (whole, P_MAX)).permute((1, 0, 2))
        nisa.dma_copy(dst=values_sb[:, 0:whole, :], src=tiled)
    if rest > 0:
        nisa.dma_copy(dst=values_sb[0:rest, whole, :], src=v[nl.ds(start + whole * P_MAX, rest), :])
    return Section(keys_sb, values_sb, count)


def score(q: Any, step: Step, scale: float, dtype: Any) -> tuple[Any, Any]:
    """The scaled scores in SBUF and minus their row maximum, both from one pass of the Vector Engine."""
    rows, keys = step.queries.count, step.section.count
    queries_sb = []
    for keys_sb in step.section.keys_sb:
        part_sb = nl.ndarray((keys_sb.shape[0], rows), dtype=dtype, buffer=nl.sbuf)
        nisa.dma_copy(
            dst=part_sb, src=q[nl.ds(len(queries_sb) * P_MAX, part_sb.shape[0]), nl.ds(step.queries.start, rows)]
        )
        queries_sb.append(part_sb)
    scores_sb = nl.ndarray((rows, keys), dtype=nl.float32, buffer=nl.sbuf)
    neg_max_sb = nl.ndarray((rows, 1), dtype=nl.float32, buffer=nl.sbuf)
    for chunk in range(0, keys, SCORE_CHUNK):
        width = min(SCORE_CHUNK, keys - chunk)
        scores_psum = nl.ndarray((rows, width), dtype=nl.float32, buffer=nl.psum)
        for column in range(0, width, BANK):
            columns = min(BANK, width - column)
            for part in range(len(queries_sb)):
                keys_sb = step.section.keys_sb[part][:, nl.ds(chunk + column, columns)]
                nisa.nc_matmul(scores_psum[:, nl.ds(column, columns)], queries_sb[part], keys_sb, accumulate=part > 0)
        is_last = chunk + width == keys
        nisa.tensor_scalar_reduce(
            dst=scores_sb[:, nl.ds(chunk, width)],
            data=scores_psum,
            op0=nl.multiply,
            operand0=scale,
            reduce_op=nl.maximum,
            reduce_res=neg_max_sb if is_last else None,
            reduce_cmd=nisa.reduce_cmd.reset_reduce if chunk == 0 else nisa.reduce_cmd.reduce,
            reduce_res_negate=is_last,
        )
    return scores_sb, neg_max_sb


def weigh(step: Step, scored: tuple[Any, Any], dtype: Any) -> None:
    """exp(scores - maximum so far), with the rows' sums brought up to date."""
    scores_sb, neg_max_sb = scored
    queries = step.queries
    if queries.neg_max_sb != None:
        nisa.tensor_tensor(dst=neg_max_sb, data1=neg_max_sb, data2=queries.neg_max_sb, op=nl.minimum)
        step.decay_sb = nl.ndarray(neg_max_sb.shape, dtype=nl.float32, buffer=nl.sbuf)
        nisa.activation(dst=step.decay_sb, op=nl.exp, data=queries.neg_max_sb, scale=-1.0, bias=neg_max_sb)
    step.weights_sb = nl.ndarray(scores_sb.shape, dtype=dtype, buffer=nl.sbuf)
    sum_sb = nl.ndarray(neg_max_sb.shape, dtype=nl.float32, buffer=nl.sbuf)
    nisa.activation_reduce(step.weights_sb, nl.exp, scores_sb, reduce_op=nl.add, reduce_res=sum_sb, bias=neg_max_sb)
    if step.decay_sb != None:
        nisa.scalar_tensor_tensor(sum_sb, queries.sum_sb, nl.multiply, step.decay_sb, nl.add, sum_sb)
    queries.neg_max_sb, queries.sum_sb = neg_max_sb, sum_sb


def gather_values(step: Step, out: Any) -> None:
    """weights @ values. The contraction is over keys, so the weights are transposed first, a PSUM bank at a time."""
    queries, section = step.queries, step.section
    weighted = nl.ndarray((queries.count, out.shape[0]), dtype=nl.float32, buffer=nl.psum)
    per_bank = BANK // P_MAX * (4 // transposed_bytes(step.weights_sb))
    whole = section.count // P_MAX
    runs = []
    for tile in range(0, whole, per_bank):
        runs.append((tile, min(per_bank, whole - tile), P_MAX))
    if section.count % P_MAX > 0:
        runs.append((whole, 1, section.count % P_MAX))
    for i in range(len(runs)):
        first, tiles, keys = runs[i]
        flipped_sb = transpose(step.weights_sb[:, nl.ds(first * P_MAX, tiles * keys)], tiles, on_scalar_engine(step, i))
        for tile in range(tiles):
            values_sb = section.values_sb[0:keys, first + tile, :]
            nisa.nc_matmul(weighted, flipped_sb[:, tile, :], values_sb, accumulate=first + tile > 0)
    step.weights_sb = None
    if step.decay_sb != None:
        nisa.scalar_tensor_tensor(
            queries.weighted_sb, queries.weighted_sb, nl.multiply, step.decay_sb, nl.add, weighted
        )
        weighted = queries.weighted_sb
    elif not step.is_last:
        queries.weighted_sb = nl.ndarray(weighted.shape, dtype=nl.float32, buffer=nl.sbuf)
        nisa.tensor_copy(dst=queries.weighted_sb, src=weighted)
    if step.is_last:
        store(queries, weighted, out)


def on_scalar_engine(step: Step, run: int) -> bool:
    """Which engine empties a bank of transposed weights. The Vector Engine copies 16-bit values twice as fast."""
    return run % 2 == 0 if transposed_bytes(step.weights_sb) == 2 else run % 3 != 0


def transposed_bytes(tile: Any) -> int:
    """The size of a tile's elements in PSUM, which on trn1 holds only float32."""
    narrow = tile.dtype == nl.bfloat16 or tile.dtype == nl.float16
    return 2 if narrow and nisa.get_nc_version() != nisa.nc_version.gen2 else 4


def transpose(tile_sb: Any, blocks: int, on_scalar: bool) -> Any:
    """[rows, blocks * n] to [n, blocks, rows], in SBUF."""
    rows, size = tile_sb.shape[0], tile_sb.shape[1] // blocks
    dtype = nl.float32 if nisa.get_nc_version() == nisa.nc_version.gen2 else tile_sb.dtype
    # Each block starts on a multiple of four bytes, as PSUM requires.
    flipped_psum = nl.ndarray((size, blocks, rows + rows % 2), dtype=dtype, buffer=nl.psum)[:, :, 0:rows]
    for block in range(blocks):
        nisa.nc_transpose(flipped_psum[:, block, :], tile_sb[:, nl.ds(block * size, size)], engine=nisa.engine.tensor)
    flipped_sb = nl.ndarray((size, blocks, rows), dtype=tile_sb.dtype, buffer=nl.sbuf)
    if on_scalar:
        nisa.activation(dst=flipped_sb, op=nl.copy, data=flipped_psum)
    else:
        nisa.tensor_copy(dst=flipped_sb, src=flipped_psum, engine=nisa.engine.vector)
    return flipped_sb


def store(queries: Queries, weighted: Any, out: Any) -> None:
    head = out.shape[0]
    inverse_sb = nl.ndarray((queries.count, 1), dtype=nl.float32, buffer=nl.sbuf)
    nisa.reciprocal(dst=inverse_sb, data=queries.sum_sb)
    result_sb = nl.ndarray((queries.count, head), dtype=out.dtype, buffer=nl.sbuf)
    nisa.activation(dst=result_sb, op=nl.copy, data=weighted, scale=inverse_sb)
    for row in range(0, head, P_MAX):
        rows = min(P_MAX, head - row)
        flipped_sb = transpose(result_sb[:, nl.ds(row, rows)], 1, False)
        nisa.dma_copy(dst=out[nl.ds(row, rows), nl.ds(queries.start, queries.count)], src=flipped_sb[:, 0, :])
