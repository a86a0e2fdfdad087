"""Kernels of many small instructions, each timed with every check and the estimate on. Prints one line of JSON.

It uses only the public API, so `bench_simulator.py` can run it on another commit's source too.
"""

import json
import re
import sys
import time
from pathlib import Path

import numpy as np

from trnlab import sim

sim.install()

import nki  # noqa: E402
import nki.isa as nisa  # noqa: E402
import nki.language as nl  # noqa: E402

WIDTH, BLOCKS = 32, 64


def tile(buffer=nl.sbuf, shape=(128, WIDTH)):
    return nl.ndarray(shape, nl.float32, buffer=buffer)


def block(step):
    return slice(step % BLOCKS * WIDTH, (step % BLOCKS + 1) * WIDTH)


@nki.jit
def in_place(x, steps):
    """Two Vector instructions on tiles that stay."""
    total, data, out = tile(), tile(), nl.ndarray((128, WIDTH), x.dtype, buffer=nl.shared_hbm)
    nisa.dma_copy(data, x[:, :WIDTH])
    nisa.memset(total, 0.0)
    for _ in range(steps // 2):
        nisa.tensor_tensor(total, total, data, nl.add)
        nisa.tensor_scalar(total, total, nl.multiply, 0.5)
    nisa.dma_copy(out, total)
    return out


@nki.jit
def streamed(x, steps):
    """A load, an activation, a product and a store, on new tiles and moving slices."""
    out = nl.ndarray((steps // 4, 128, WIDTH), x.dtype, buffer=nl.shared_hbm)
    for step in range(steps // 4):
        data, gate, result = tile(), tile(), tile()
        nisa.dma_copy(dst=data, src=x[:, block(step)])
        nisa.activation(dst=gate, op=nl.tanh, data=data, scale=0.5)
        nisa.tensor_tensor(dst=result, data1=gate, data2=data, op=nl.multiply)
        nisa.dma_copy(dst=out[step], src=result)
    return out


@nki.jit
def matmuls(x, steps):
    """Sums of eight matmuls in PSUM, each copied out and added up."""
    data, total = tile(shape=x.shape), tile(shape=(WIDTH, WIDTH))
    out = nl.ndarray(total.shape, x.dtype, buffer=nl.shared_hbm)
    nisa.dma_copy(data, x)
    nisa.memset(total, 0.0)
    for step in range(steps // 10):
        product, copied = tile(nl.psum, total.shape), tile(shape=total.shape)
        for part in range(8):
            nisa.nc_matmul(product, data[:, block(step + part)], data[:, block(part)])
        nisa.tensor_copy(copied, product)
        nisa.tensor_tensor(total, total, copied, nl.add)
    nisa.dma_copy(out, total)
    return out


@nki.jit
def softmaxes(x, steps):
    """The same in `nki.language`, where each call also makes its result's tile."""
    out = nl.ndarray((steps // 7, 128, WIDTH), x.dtype, buffer=nl.shared_hbm)
    for step in range(steps // 7):
        data = nl.load(x[:, block(step)])
        weights = nl.exp(nl.subtract(data, nl.max(data, axis=1, keepdims=True)))
        nl.store(out[step], nl.multiply(weights, nl.sum(weights, axis=1, keepdims=True)))
    return out


@nki.jit
def tiled_matmul(x, steps):
    """x.T @ x, with both operands loaded for each matmul."""
    count = round((steps / 3) ** (1 / 3))
    out = nl.ndarray((count * WIDTH, count * WIDTH), x.dtype, buffer=nl.shared_hbm)
    for row in range(count):
        for column in range(count):
            product = tile(nl.psum, (WIDTH, WIDTH))
            for depth in range(count):
                nisa.nc_matmul(product, nl.load(x[block(depth), block(row)]), nl.load(x[block(depth), block(column)]))
            nl.store(out[block(row), block(column)], nl.copy(product))
    return out


def measure(kernel, steps):
    rows = BLOCKS * WIDTH if kernel is tiled_matmul else 128
    x = np.random.default_rng(0).standard_normal((rows, BLOCKS * WIDTH), np.float32)
    assert sim.run(kernel, (x, 70)).estimate
    start = time.process_time()
    launch = sim.run(kernel, (x, steps))
    launched = time.process_time() - start
    assert launch.estimate
    seconds = time.process_time() - start
    assert not launch.findings, launch.findings
    # Linux only. `ru_maxrss` would start from the peak of the process that started this one.
    peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return {"instructions": launch.instruction_count, "launch": launched, "seconds": seconds, "peak_bytes": peak}


if __name__ == "__main__":
    print(json.dumps(measure(globals()[sys.argv[1]], int(sys.argv[2]))))
