import nki
import nki.collectives as ncc
import nki.isa as nisa
import nki.language as nl
import numpy as np

import trnlab


@nki.jit
def scaled_sum(x, total, group, scale):
    """Adds the ranks' scaled x into `total`, and returns the sum."""
    own = nl.multiply(nl.load(x), scale)
    ncc.all_reduce([own], [own], group, nl.add)
    out = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
    nisa.dma_copy(dst=out, src=own)
    if nl.program_id(0) == 0:
        nisa.dma_copy(dst=total, src=nl.add(nl.load(x), own))
    return out, total


def case(rng, scale):
    xs = rng.integers(1, 9, (2, 8, 16)).astype(np.float32)
    args = trnlab.ByRank(xs), trnlab.ByRank(np.zeros_like(xs)), ncc.ReplicaGroup([[0, 1]]), scale
    return trnlab.Case(kernel=scaled_sum, args=args, reference=reference, warmup=1, iterations=5)


def reference(xs, *_):
    return [(2 * sum(xs), x + 2 * sum(xs)) for x in xs]


@trnlab.sweep()
def summed(rng):
    return case(rng, 2.0)


@trnlab.sweep()
def two_programs(rng):
    return case(rng, trnlab.ByRank([2.0, 3.0]))
