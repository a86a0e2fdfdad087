"""Estimated trn2 times of the embedding bag and top-p, beside their floors. None is a measurement."""

import sys
from pathlib import Path

import numpy as np
import torch

from trnlab import profiling, sim
from trnlab.execution.jobs import launch_settings
from trnlab.suites import embedding_bag, top_p
from trnlab_kernels import ops

DMA_BYTES_PER_US = 368_000
VECTOR_ELEMENTS_PER_US = 128 * 960


def report(title, op, args, needed_bytes, elements):
    """The floor counts the bytes that the op must move, not those that the kernel happens to."""
    estimates = []
    for lnc in (2, 1):
        with launch_settings(lnc, "trn2"), sim.record() as launches:
            op(*args)
        estimates.append(launches[0].estimate)
    two, one = (estimate.latency_us - estimate.launch_us for estimate in estimates)
    floor = max(needed_bytes / DMA_BYTES_PER_US, elements / VECTOR_ELEMENTS_PER_US)
    print(
        f"{title}, launch aside: estimated {one:.0f} µs at LNC 1, {one / floor:.1f} times the floor of {floor:.0f} µs; "
        f"{two:.0f} µs at LNC 2, {one / two:.2f} times faster"
    )
    for entry in profiling.profile(launches[0].trace).critical_path[:5]:
        print(f"    {entry.us:6.0f} µs of the critical path at {Path(entry.file).name}:{entry.line}")


def bags(rng, count, least, most, accumulate):
    table = embedding_bag.random_rows(rng, 100_000, 128, np.ones(100_000), np.ones(100_000))
    lengths = rng.integers(least, most, count, endpoint=True)
    case = embedding_bag.random_bags(rng, table, lengths, accumulate)
    needed = lengths.sum() * (table.shape[1] + 8) + count * 128 * 4
    title = f"{accumulate} bag, {count:,} bags of {least} to {most}, D = 128"
    report(title, case.kernel, case.args, needed, lengths.sum() * 128)


def pivots(title, probs, *guesses):
    title = f"top_p_pivot, {len(probs)} x 128,256 {title}"
    report(title, ops.top_p_pivot, (probs, 0.95, *guesses), probs.nbytes, probs.numel())


def main(argv):
    sim.install()
    rng = np.random.default_rng(0)
    bags(rng, 4096, 50, 50, "float32")
    bags(rng, 4096, 1, 100, "float32")
    bags(rng, 512, 50, 50, "float16")
    bags(rng, 128, 50, 50, "float16")
    for kind, batch in (("zipf", 64), ("ties", 64), ("exponential", 4), ("exponential", 64)):
        probs = torch.from_numpy(top_p.draw(rng, kind, batch, 128_256))
        pivots(f"{kind} rows", probs)
    pivot, lsum = ops.top_p_pivot(probs, 0.95)
    pivots("exponential rows, with a guess within 0.5%", probs, pivot[:, None] * torch.tensor([2, 1.005, 0.5]))
    report("top_p_renorm, 64 x 128,256", ops.top_p_renorm, (probs, pivot, lsum), 2 * probs.nbytes, probs.numel())


if __name__ == "__main__":
    main(sys.argv[1:])
