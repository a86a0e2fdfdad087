"""Small kernels, each with a switch for one thing that costs time."""

import numpy as np

from trnlab import sim
from trnlab.sim import nki

nisa, nl = nki.isa, nki.language


def estimate(kernel, *shapes, dtype="float32", lnc=1, target="trn2", **switches):
    arrays = [np.zeros(shape, dtype) for shape in shapes]
    launch = sim.run(kernel, arrays, switches, lnc=lnc, target=target, arithmetic=False)
    assert launch.errors == []
    return launch.estimate


def tile(shape, dtype=nl.float32, buffer=nl.sbuf, **placement):
    return nl.ndarray(shape, dtype, buffer=buffer, **placement)


@nki.jit
def copy(x, width=2048, rows=128, cores=None, mode=nisa.dge_mode.unknown):
    out = tile(x.shape, x.dtype, nl.shared_hbm)
    cores = cores or nl.num_programs(0)
    starts = range(nl.program_id(0) * width, x.shape[1], cores * width)
    for start in starts if nl.program_id(0) < cores else ():
        for row in range(0, x.shape[0], rows):
            block = tile((rows, width), x.dtype)
            nisa.dma_copy(dst=block, src=x[row : row + rows, start : start + width], dge_mode=mode)
            nisa.dma_copy(dst=out[row : row + rows, start : start + width], src=block, dge_mode=mode)
    return out


@nki.jit
def scale(x, factors, hoisted=True, one_buffer=False):
    out = tile(x.shape, x.dtype, nl.shared_hbm)
    weights, block = tile(factors.shape), tile(factors.shape)
    nisa.dma_copy(dst=weights, src=factors)
    for row in range(0, x.shape[0], 128):
        if not hoisted:
            weights = tile(factors.shape)
            nisa.dma_copy(weights, factors)
        block = block if one_buffer else tile(factors.shape)
        nisa.dma_copy(dst=block, src=x[row : row + 128])
        nisa.tensor_tensor(dst=block, data1=block, data2=weights, op=nl.multiply)
        nisa.dma_copy(dst=out[row : row + 128], src=block)
    return out


@nki.jit
def matmuls(a, b, count=512):
    left, right, total = nl.load(a), nl.load(b), tile((128, 512), buffer=nl.psum)
    for step in range(count):
        nisa.nc_matmul(dst=total, stationary=left, moving=right, accumulate=step > 0)
    out = tile((128, 512), buffer=nl.shared_hbm)
    nl.store(out, nl.copy(total))
    return out


@nki.jit
def activations(x, functions):
    out, block = tile(x.shape, x.dtype, nl.shared_hbm), nl.load(x)
    for function in functions:
        nisa.activation(dst=block, op=function, data=block)
    nl.store(out, block)
    return out


@nki.jit
def bursts(a, b, rest):
    """Two runs of 128 matmuls. The second waits for the first and then for `rest` Scalar instructions."""
    out, left, right = tile(b.shape, b.dtype, nl.shared_hbm), nl.load(a), nl.load(b)
    for _ in range(2):
        total = tile((128, 512), buffer=nl.psum)
        for step in range(128):
            nisa.nc_matmul(dst=total, stationary=left, moving=right, accumulate=step > 0)
        nisa.tensor_copy(dst=right, src=total)
        for _ in range(rest):
            nisa.activation(dst=right, op=nl.relu, data=right)
    nl.store(out, right)
    return out


@nki.jit
def gather(table, ids, rows=128):
    out = tile((ids.shape[0], table.shape[1]), table.dtype, nl.shared_hbm)
    width = table.shape[1]
    for start in range(0, ids.shape[0], rows):
        picks, found = nl.load(ids[start : start + rows]), tile((rows, width), table.dtype)
        picked = table.ap([[width, rows], [1, width]], vector_offset=picks, indirect_dim=0)
        nisa.dma_copy(dst=found, src=picked, oob_mode=nisa.oob_mode.skip)
        nl.store(out[start : start + rows], found)
    return out


@nki.jit
def hold(x, count, changed=True):
    """Keeps `count` tiles of 16 KiB a partition until all have been loaded."""
    out = tile(x.shape, x.dtype, nl.shared_hbm)
    blocks = []
    for index in range(count):
        blocks.append(nl.load(x[index]))
        if changed:
            nisa.memset(dst=blocks[index][:, :1], value=0.0)
    for index, block in enumerate(blocks):
        nl.store(out[index], block)
    return out


@nki.jit
def every_nth(x, step, on_chip):
    out, picked = tile((128, 512), x.dtype, nl.shared_hbm), tile((128, 512))
    if on_chip:
        nisa.tensor_copy(dst=picked, src=nl.load(x)[:, : 512 * step : step], engine=nisa.engine.vector)
    else:
        nisa.dma_copy(dst=picked, src=x[:, : 512 * step : step])
    nl.store(out, picked)
    return out


@nki.jit
def relay(x, barrier):
    """Each core in turn works on its half of the output. A barrier keeps the turns apart."""
    out = tile(x.shape, x.dtype, nl.shared_hbm)
    for core in range(2):
        if nl.program_id(0) == core:
            half = out[64 * core : 64 * core + 64]
            nisa.dma_copy(dst=half, src=x[:64])
            block = nl.load(half)
            for _ in range(16):
                nisa.activation(dst=block, op=nl.exp, data=block)
            nl.store(half, block)
        if barrier:
            nisa.core_barrier(out, (0, 1))
    return out


@nki.jit
def loop(x, on_device):
    out = tile(x.shape, x.dtype, nl.shared_hbm)

    def iteration(_):
        nl.store(out, nl.exp(nl.load(x)))

    if on_device:
        nl.fori_loop(0, 8, iteration)
    else:
        for index in range(8):
            iteration(index)
    return out


@nki.jit
def assortment(x):
    """One instruction for each rule that gives a cycle count."""
    out, a, b, column = tile(x.shape, x.dtype, nl.shared_hbm), nl.load(x), tile(x.shape, x.dtype), tile((128, 1))
    turned = tile((128, 128), x.dtype if nisa.get_nc_version() > 2 else nl.float32, nl.psum)
    nisa.memset(dst=b, value=0.0)
    nisa.tensor_tensor(dst=b, data1=a, data2=b, op=nl.add)
    nisa.tensor_reduce(dst=column, op=nl.add, data=b, axis=1)
    nisa.reciprocal(dst=column, data=column)
    nisa.tensor_scalar(dst=a, data=b, op0=nl.multiply, operand0=column)
    nisa.scalar_tensor_tensor(dst=b, data=a, op0=nl.subtract, operand0=column, op1=nl.multiply, operand1=b)
    nisa.activation_reduce(dst=a, op=nl.exp, data=b, reduce_op=nl.add, reduce_res=column)
    nisa.tensor_tensor_scan(dst=b, data0=a, data1=a, initial=0.0, op0=nl.multiply, op1=nl.add)
    nisa.iota(dst=a, pattern=[[1, 512]], offset=0)
    nisa.nc_transpose(dst=turned, data=a[:, :128])
    nisa.tensor_copy(dst=b[:, :128], src=turned)
    nl.store(out, b)
    return out
