"""Runs a few instructions on tiles, with the loads and stores around them supplied."""

import numpy as np

from trnlab import sim
from trnlab.sim import nki

nisa, nl = nki.isa, nki.language


def launch(body, *inputs, outputs=(), target="trn2", lnc=1):
    """`body(*destinations, *tiles)` on SBUF tiles; `outputs` are the destinations' (shape, dtype)."""

    def kernel(tensors):
        tiles = [nl.ndarray(shape, dtype) for shape, dtype in outputs]
        body(*tiles, *map(nl.load, tensors))
        results = [nl.ndarray(tile.shape, tile.dtype, buffer=nl.shared_hbm) for tile in tiles]
        for result, tile in zip(results, tiles, strict=True):
            nisa.dma_copy(result, tile)
        return results

    return sim.run(kernel, (inputs,), target=target, lnc=lnc)


def findings_of(result):
    """Without the remarks on this harness's own Python, and on the inputs that it loads for nothing."""
    remarks = {("unsupported-python", "warning"), ("unread-result", "warning")}
    return [f for f in result.findings if (f.kind, f.severity) not in remarks]


def compute(body, *inputs, shape=None, dtype="float32", target="trn2"):
    """The one destination of `body`, by default shaped like the first input. There must be no finding."""
    result = launch(body, *inputs, outputs=[(shape or inputs[0].shape, dtype)], target=target)
    assert findings_of(result) == []
    return result.outputs[0]


def compute_all(body, *inputs, outputs, target="trn2"):
    result = launch(body, *inputs, outputs=outputs, target=target)
    assert findings_of(result) == []
    return result.outputs


def psum(shape, dtype="float32"):
    return nl.ndarray(shape, dtype, buffer=nl.psum)


def tile(shape=(32, 8), dtype="float32"):
    return nl.zeros(shape, dtype)


def floats(*rows):
    return np.array(rows, np.float32)


def small_integers(*shape, seed=0):
    """Float32 values whose sums and products are exact."""
    return np.random.default_rng(seed).integers(-8, 9, shape).astype(np.float32)
