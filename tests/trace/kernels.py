"""Kernels made of helpers, with marked lines."""

from pathlib import Path

import numpy as np

from trnlab.sim import nki

nisa, nl = nki.isa, nki.language
X = np.random.default_rng(0).standard_normal((128, 256)).astype(np.float32)


def line_of(mark):
    lines = Path(__file__).read_text(encoding="utf-8").splitlines()
    (number,) = [number for number, text in enumerate(lines, 1) if text.endswith(f"  # {mark}")]
    return number


def load_tile(x, step, stop=None):
    tile = nl.ndarray(x.shape, x.dtype, buffer=nl.sbuf)  # allocate
    for start in range(0, x.shape[1], step):
        nisa.dma_copy(dst=tile[:, start : start + step], src=x[0 : stop or 128, start : start + step])  # load
    return tile


def load_scaled(x, step, stop):
    tile = load_tile(x, step, stop)  # inner
    nisa.tensor_scalar(tile, tile, nl.multiply, 3.0)
    return tile


def stored(tile):
    out = nl.ndarray(tile.shape, tile.dtype, buffer=nl.shared_hbm)
    nisa.dma_copy(dst=out, src=tile)
    return out


@nki.jit
def add(x, first=256, second=256, stop=None):
    left = load_tile(x, first)  # first
    right = load_scaled(x, second, stop)  # second
    nisa.tensor_tensor(left, left, right, nl.add)  # add
    return stored(left)


@nki.jit
def lookup(table, ids, offset, count):
    """Every kind of run-time address, and a loop whose indices come from data."""
    index, start = nl.load(ids), nl.load(offset)
    rows = nl.zeros((128, 16), nl.float32)
    picked = table.ap([[16, 128], [1, 16]], vector_offset=index)
    nisa.dma_copy(dst=rows, src=picked, oob_mode=nisa.oob_mode.skip)
    nisa.dma_copy(dst=rows[0:1, :], src=table.ap([[16, 1], [1, 16]], scalar_offset=start))
    nisa.tensor_copy(rows[:, 0:1], rows.ap([[16, 128], [1, 1]], scalar_offset=start, indirect_dim=1))
    first = nisa.scalar_load(nl.load(count))

    def body(_):
        nisa.memset(rows[:, 1:2], 0.0)

    nl.fori_loop(first, first + 2, body)
    out = nl.ndarray((2, 128, 16), nl.float32, buffer=nl.shared_hbm)
    nisa.dma_copy(dst=out[nl.program_id(0)], src=rows)
    nisa.core_barrier(out, (0, 1))
    return out
