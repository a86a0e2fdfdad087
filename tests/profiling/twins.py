"""For each rule, kernels that do what its tip says once `fixed` is set. The tip belongs to a line marked `here`."""

from typing import NamedTuple

import numpy as np

from tests.timing.kernels import nisa, nki, nl, tile
from trnlab import sim

TWINS = {}


class Twin(NamedTuple):
    rule: str
    kernel: object
    shapes: tuple
    dtype: str
    lnc: int
    switches: dict
    gain_left: float
    """The same tip for the fixed kernel must promise less than this share of the first one's gain."""

    def launch(self, fixed):
        rng = np.random.default_rng(0)
        arrays = [rng.standard_normal(shape, np.float32).astype(self.dtype) for shape in self.shapes]
        launch = sim.run(self.kernel, arrays, {"fixed": fixed, **self.switches}, lnc=self.lnc)
        assert launch.errors == []
        return launch


def twin(rule, *shapes, dtype="float32", lnc=1, gain_left=1 / 2, **switches):
    def register(kernel):
        name = "-".join([rule, kernel.__name__, *(f"{key}={value}" for key, value in switches.items())])
        TWINS[name] = Twin(rule, nki.jit(kernel), shapes, dtype, lnc, switches, gain_left)
        return kernel

    return register


def output(shape, dtype=nl.float32):
    return tile(shape, dtype, nl.shared_hbm)


def load(source, dtype=None):
    block = tile(source.shape, dtype or source.dtype)
    nisa.dma_copy(dst=block, src=source)
    return block


def evict(psum, dtype=nl.float32):
    block = tile(psum.shape, dtype)
    nisa.tensor_copy(dst=block, src=psum)
    return block


@twin("small-dmas", (512, 2048))
def narrow_columns(x, fixed):
    out, width = output(x.shape), 2048 if fixed else 64
    for row in range(0, 512, 128):
        for start in range(0, 2048, width):
            block = tile((128, width))
            nisa.dma_copy(dst=block, src=x[row : row + 128, start : start + width])  # here
            nisa.activation(block, nl.exp, block)
            nisa.dma_copy(dst=out[row : row + 128, start : start + width], src=block)  # here
    return out


@twin("small-dmas", (8192, 128), dtype="bfloat16")
def one_load_for_each_block_of_a_sum(x, fixed):
    out, total, count = output((128, 128)), tile((128, 128), buffer=nl.psum), 8 if fixed else 1
    for first in range(0, 64, count):
        blocks = tile((128, count, 128), x.dtype)
        nisa.dma_copy(dst=blocks, src=x.ap([[128, 128], [128 * 128, count], [1, 128]], first * 128 * 128))  # here
        for k in range(count):
            nisa.nc_matmul(total, blocks[:, k, :], blocks[:, k, :])
    nisa.dma_copy(dst=out, src=evict(total))
    return out


@twin("small-dmas", (128, 256), (1, 256))
def one_load_for_each_partition(x, w, fixed):
    out, block, weights = output(x.shape), load(x), tile(x.shape)
    if fixed:
        nisa.dma_copy(dst=weights, src=w.ap([[0, 128], [1, 256]]))
    for row in () if fixed else range(128):
        nisa.dma_copy(dst=weights[row : row + 1, :], src=w)  # here
    nisa.tensor_tensor(block, block, weights, nl.multiply)
    nisa.dma_copy(dst=out, src=block)
    return out


@twin("strided-dma", (128, 1024))
def transposing_load(x, fixed):
    out = output((1024, 128))
    for start in range(0, 1024, 128):
        block = tile((128, 128))
        if fixed:
            flipped = tile((128, 128), buffer=nl.psum)
            nisa.nc_transpose(flipped, load(x[:, start : start + 128]))
            nisa.tensor_copy(block, flipped)
        else:
            nisa.dma_copy(dst=block, src=x.ap([[1, 128], [1024, 128]], start))  # here
        nisa.dma_copy(dst=out[start : start + 128, :], src=block)
    return out


@twin("strided-dma", (256, 512))
def every_second_column(x, fixed):
    out = output((256, 256))
    for row in range(0, 256, 128):
        block, result = tile((128, 512 if fixed else 256)), tile((128, 256))
        nisa.dma_copy(dst=block, src=x[row : row + 128, :: 1 if fixed else 2])  # here
        nisa.activation(result, nl.exp, block[:, :: 2 if fixed else 1])
        nisa.dma_copy(dst=out[row : row + 128, :], src=result)
    return out


@twin("descriptor-generation", (4096, 64))
def descriptors_from_gpsimd(x, fixed):
    out, mode = output(x.shape), nisa.dge_mode.hwdge if fixed else nisa.dge_mode.unknown
    engines = (nisa.engine.sync, nisa.engine.scalar) if fixed else (nisa.engine.unknown,) * 2
    for row in range(0, 4096, 128):
        block = tile((128, 64))
        nisa.dma_copy(dst=block, src=x[row : row + 128, :], dge_mode=mode, engine=engines[0])  # here
        nisa.dma_copy(dst=out[row : row + 128, :], src=block, dge_mode=mode, engine=engines[1])  # here
    return out


@twin("descriptor-generation", (4096, 64))
def descriptors_for_converting_loads(x, fixed):
    out, total = output((64, 64)), tile((64, 64), buffer=nl.psum)
    for row in range(0, 4096, 128):
        block, mode = tile((128, 64), nl.bfloat16), nisa.dge_mode.none if fixed else nisa.dge_mode.unknown
        nisa.dma_copy(dst=block, src=x[row : row + 128, :], dge_mode=mode)  # here
        nisa.nc_matmul(total, block, block)
    nisa.dma_copy(dst=out, src=evict(total))
    return out


@twin("column-store", (256, 512))
def row_sums(x, fixed):
    out = output((256,))
    for row in range(0, 256, 128):
        sums = tile((128, 1))
        nisa.tensor_reduce(sums, nl.add, load(x[row : row + 128, :]), axis=1)
        if fixed:
            flipped = tile((1, 128), buffer=nl.psum)
            nisa.nc_transpose(flipped, sums)
            nisa.dma_copy(dst=out.ap([[128, 1], [1, 128]], row), src=evict(flipped))
        else:
            nisa.dma_copy(dst=out.ap([[1, 128], [1, 1]], row), src=sums)  # here
    return out


@twin("repeated-loads", (1024, 1024), (128, 1024))
def weights_in_every_iteration(x, w, fixed):
    out, weights = output(x.shape), load(w) if fixed else None
    for row in range(0, 1024, 128):
        block = load(x[row : row + 128, :])
        if not fixed:
            weights = tile(w.shape)
            nisa.dma_copy(dst=weights, src=w)  # here
        nisa.tensor_tensor(block, block, weights, nl.multiply)
        nisa.dma_copy(dst=out[row : row + 128, :], src=block)
    return out


@twin("repeated-loads", (512, 512), (512, 1024), dtype="bfloat16")
def tiled_matmul(a, b, fixed):
    out, kept = output((512, 1024), a.dtype), {}

    def block_of(name, source, k, start, width):
        if not fixed or (name, k, start) not in kept:
            block = kept[name, k, start] = tile((128, width), a.dtype)
            nisa.dma_copy(dst=block, src=source[k : k + 128, start : start + width])  # here
        return kept[name, k, start]

    for m in range(0, 512, 128):
        for n in range(0, 1024, 512):
            total = tile((128, 512), buffer=nl.psum)
            for k in range(0, 512, 128):
                left = block_of("a", a, k, m, 128)
                nisa.nc_matmul(total, left, block_of("b", b, k, n, 512))
            nisa.dma_copy(dst=out[m : m + 128, n : n + 512], src=evict(total, a.dtype))
    return out


@twin("hbm-round-trip", (512, 2048))
def two_passes(x, fixed):
    out, between, blocks = output(x.shape), tile(x.shape, buffer=nl.private_hbm), []
    for row in range(0, 512, 128):
        blocks.append(load(x[row : row + 128, :]))
        nisa.activation(blocks[-1], nl.exp, blocks[-1])
        if not fixed:
            nisa.dma_copy(dst=between[row : row + 128, :], src=blocks[-1])
    for row in range(0, 512, 128):
        block = blocks[row // 128]
        if not fixed:
            block = tile((128, 2048))
            nisa.dma_copy(dst=block, src=between[row : row + 128, :])  # here
        nisa.tensor_scalar(block, block, nl.add, 1.0)
        nisa.dma_copy(dst=out[row : row + 128, :], src=block)
    return out


@twin("too-little-buffering", (1024, 1024), placed=False)
@twin("too-little-buffering", (1024, 1024), placed=True)
def one_buffer(x, fixed, placed):
    out, block = output(x.shape), tile((128, 1024))
    for row in range(0, 1024, 128):
        if placed:
            block = tile((128, 1024), address=(0, 4096 * (row // 128 % 2) * fixed))
        elif fixed:
            block = tile((128, 1024))
        nisa.dma_copy(dst=block, src=x[row : row + 128, :])  # here
        nisa.activation(block, nl.exp, block)
        nisa.dma_copy(dst=out[row : row + 128, :], src=block)
    return out


@twin("too-little-buffering", (128, 2048), dtype="bfloat16")
def ring_of_psum_banks(x, fixed):
    """Five banks are taken, so a ring of two can only grow to three."""
    out, block, result = output((128, 8192)), load(x), tile((128, 8192))
    for number in range(64):
        bank = 5 + number % (3 if fixed else 2)
        scores, part = tile((128, 128), buffer=nl.psum, address=(0, 2048 * bank)), nl.ds(128 * (number % 16), 128)
        nisa.nc_matmul(scores, block[:, part], block[:, :128], accumulate=False)  # here
        nisa.activation(result[:, nl.ds(128 * number, 128)], nl.tanh, scores)
    nisa.dma_copy(dst=out, src=result)
    return out


@twin("too-little-buffering", (128, 4096), gain_left=2 / 3)  # a third buffer gains again
def placed_tiles_of_two_widths(x, fixed):
    """A narrow tile lies where a wide one was, and the instruction that fills it writes a second placed tile."""
    out, block = output(x.shape), tile(x.shape, address=(0, 0))
    nisa.dma_copy(dst=block, src=x)
    for number, start in enumerate(range(0, 4096, 512)):
        for first, width in ((start, 384), (start + 384, 128)):
            powers = tile((128, width), address=(0, 20480 + 2048 * (width == 128) * fixed))
            sums = tile((128, 1), address=(0, 16384 + 64 * number))
            nisa.activation_reduce(powers, nl.exp, block[:, first : first + width], nl.add, sums)  # here
            nisa.dma_copy(dst=out[:, first : first + width], src=powers)
    return out


@twin("spills", (128, 32768), dtype="bfloat16")
def all_loads_first(x, fixed):
    out = output((128, 32768), x.dtype)
    for first in range(0, 16, 1 if fixed else 16):
        blocks = {}
        for number in range(first, first + (1 if fixed else 16)):
            block = load(x[:, 2048 * number : 2048 * (number + 1)])
            blocks[number] = tile((128, 2048)), tile((128, 2048))  # here
            nisa.activation(blocks[number][0], nl.exp, block)
            nisa.tensor_scalar(blocks[number][1], block, nl.add, 1.0)
        for number, (one, other) in blocks.items():
            result = tile((128, 2048), x.dtype)
            nisa.tensor_tensor(result, one, other, nl.multiply)
            nisa.dma_copy(dst=out[:, 2048 * number : 2048 * (number + 1)], src=result)
    return out


@twin("half-empty-partitions", (1024, 1024), rows=64)
@twin("half-empty-partitions", (1024, 1024), rows=32)
def short_tiles(x, fixed, rows):
    out, rows = output(x.shape), 128 if fixed else rows
    for row in range(0, 1024, rows):
        block = load(x[row : row + rows, :])
        nisa.reciprocal(block, block)  # here
        nisa.dma_copy(dst=out[row : row + rows, :], src=block)
    return out


@twin("half-empty-partitions", (2048, 512), dtype="bfloat16")
def short_contraction(x, fixed):
    out, rows = output((512, 512)), 128 if fixed else 64
    blocks = [load(x[row : row + rows, :]) for row in range(0, 2048, rows)]
    for m in range(0, 512, 128):
        total = tile((128, 512), buffer=nl.psum)
        for block in blocks:
            nisa.nc_matmul(total, block[:, m : m + 128], block)  # here
        nisa.dma_copy(dst=out[m : m + 128, :], src=evict(total))
    return out


@twin("small-instructions", (128, 1024))
def column_by_column(x, fixed):
    out, block, result, width = output(x.shape), load(x), tile(x.shape), 512 if fixed else 2
    for start in range(0, 1024, width):
        nisa.activation(result[:, start : start + width], nl.exp, block[:, start : start + width])  # here
    nisa.dma_copy(dst=out, src=result)
    return out


@twin("fuse-instructions", (128, 2048), last="activation")
@twin("fuse-instructions", (128, 2048), last="tensor_tensor")
@twin("fuse-instructions", (128, 2048), last="tensor_scalar")
def scale_first(x, fixed, last):
    out, block = output(x.shape), load(x)
    for _ in range(12):
        scaled, result = tile(x.shape), tile(x.shape)
        if not fixed:
            nisa.tensor_scalar(scaled, block, nl.multiply, 0.5)  # here
        if last == "activation":
            nisa.activation(result, nl.tanh, block if fixed else scaled, scale=0.5 if fixed else 1.0)
        elif last == "tensor_tensor" and fixed:
            nisa.scalar_tensor_tensor(result, block, nl.multiply, 0.5, nl.add, block)
        elif last == "tensor_tensor":
            nisa.tensor_tensor(result, scaled, block, nl.add)
        elif fixed:
            nisa.tensor_scalar(result, block, nl.multiply, 0.5, op1=nl.maximum, operand1=0.1)
        else:
            nisa.tensor_scalar(result, scaled, nl.maximum, 0.1)
        block = result
    nisa.dma_copy(dst=out, src=block)
    return out


@twin("fuse-instructions", (128, 2048))
def sum_of_squares(x, fixed):
    out, block, sums = output((128, 64)), load(x), tile((128, 64))
    nisa.memset(sums, 0.0)
    for number in range(8):
        squares, total = tile(x.shape), sums[:, number : number + 1]
        if fixed:
            nisa.activation_reduce(squares, nl.square, block, nl.add, total)
        else:
            nisa.tensor_tensor(squares, block, block, nl.multiply)  # here
            nisa.tensor_reduce(total, nl.add, squares, axis=1)
    nisa.dma_copy(dst=out, src=sums)
    return out


@twin("busy-engine", (128, 2048), dtype="bfloat16")
def evictions_on_vector(x, fixed):
    out, block, best = output((128, 512)), load(x), tile((128, 512))
    nisa.memset(best, 0.0)
    for m in range(0, 2048, 128):
        for n in range(0, 2048, 512):
            scores, copied = tile((128, 512), buffer=nl.psum), tile((128, 512))
            nisa.nc_matmul(scores, block[:, m : m + 128], block[:, n : n + 512])
            nisa.tensor_copy(copied, scores, engine=nisa.engine.scalar if fixed else nisa.engine.unknown)  # here
            nisa.tensor_tensor(best, best, copied, nl.maximum)
    nisa.dma_copy(dst=out, src=best)
    return out


@twin("stationary-operand", (128, 256), (128, 2048), dtype="bfloat16")
def vector_times_matrix(x, w, fixed):
    """Its result is the largest product, whatever their layout."""
    out, rows, weights, largest = output((1, 1)), load(x), load(w), tile((128 if fixed else 4, 4))
    for number, n in enumerate(range(0, 2048, 512)):
        total = tile((128, 16) if fixed else (4, 512), buffer=nl.psum)
        for k in range(0, 256, 4):
            for part in range(4) if fixed else ():
                nisa.nc_matmul(
                    total[:, 4 * part : 4 * part + 4], weights[:, nl.ds(n + 128 * part, 128)], rows[:, k : k + 4]
                )
            if not fixed:
                nisa.nc_matmul(total, rows[:, k : k + 4], weights[:, n : n + 512])  # here
        nisa.tensor_reduce(largest[:, number : number + 1], nl.maximum, total, axis=1)
    row, result = tile((1, 4)), tile((1, 1))
    nisa.tensor_partition_reduce(row, nl.maximum, largest)
    nisa.tensor_reduce(result, nl.maximum, row, axis=1)
    nisa.dma_copy(dst=out, src=result)
    return out


@twin("float32-matmul", (1024, 512))
def gram_matrix(x, fixed):
    out = output((512, 512))
    blocks = [load(x[row : row + 128, :], nl.bfloat16 if fixed else x.dtype) for row in range(0, 1024, 128)]
    for m in range(0, 512, 128):
        total = tile((128, 512), buffer=nl.psum)
        for block in blocks:
            nisa.nc_matmul(total, block[:, m : m + 128], block)  # here
        nisa.dma_copy(dst=out[m : m + 128, :], src=evict(total))
    return out


@twin("accumulate-in-psum", (128, 4096), (128, 512), dtype="bfloat16")
def sum_on_vector(x, w, fixed):
    out, left, right, total = output((128, 512)), load(x), load(w), tile((128, 512))
    product = tile((128, 512), buffer=nl.psum)
    nisa.memset(total, 0.0)
    for k in range(0, 4096, 128):
        product = product if fixed else tile((128, 512), buffer=nl.psum)
        nisa.nc_matmul(product, left[:, k : k + 128], right)
        if not fixed:
            nisa.tensor_tensor(total, total, product, nl.add)  # here
    nisa.dma_copy(dst=out, src=evict(product) if fixed else total)
    return out


@twin("accumulate-in-psum", (128, 2048), (128, 512), dtype="bfloat16", bias=False)
@twin("accumulate-in-psum", (128, 2048), (128, 512), dtype="bfloat16", bias=True)
def short_sums_after_an_activation(x, w, fixed, bias):
    """The products also take PSUM banks from the matmuls before them."""
    out, left, right = output((256, 512)), load(x), load(w)
    for row in (0, 128):
        total, product = tile((128, 512)), tile((128, 512), buffer=nl.psum)
        if bias or not fixed:
            nisa.memset(total, float(bias))
        for k in range(8 * row, 8 * row + 1024, 128):
            scores, hidden = tile((128, 128), buffer=nl.psum), tile((128, 128), x.dtype)
            nisa.nc_matmul(scores, left[:, k : k + 128], right[:, :128])
            nisa.activation(hidden, nl.tanh, evict(scores))
            product = product if fixed else tile((128, 512), buffer=nl.psum)
            nisa.nc_matmul(product, hidden, right)
            if not fixed:
                nisa.tensor_tensor(total, evict(product), total, nl.add)  # here
        if fixed and bias:
            nisa.tensor_tensor(total, total, product, nl.add)
        nisa.dma_copy(dst=out[row : row + 128, :], src=evict(product) if fixed and not bias else total)
    return out


@twin("idle-second-core", (1024, 1024), lnc=2, second="repeats")
@twin("idle-second-core", (1024, 1024), lnc=2, second="rests")
def one_core(x, fixed, second):
    out, core = output(x.shape), nl.program_id(0)
    rows = range(512 * core, 512 * core + 512, 128) if fixed else range(0, 1024, 128)
    for row in () if core and second == "rests" and not fixed else rows:
        block = load(x[row : row + 128, :])
        nisa.reciprocal(block, block)
        nisa.dma_copy(dst=out[row : row + 128, :], src=block)  # here
    return out
