"""Estimated trn2 times of the embedding bag and top-p, beside their targets. None is a measurement."""

import sys
from collections import Counter

import numpy as np
import torch

from trnlab import sim
from trnlab.execution.jobs import launch_settings
from trnlab.suites import embedding_bag, top_p
from trnlab_kernels import ops

DMA_BYTES_PER_US = 368_000
VECTOR_ELEMENTS_PER_US = 128 * 960


def report(title, op, args, needed_bytes, elements):
    """The floor counts the bytes that the op must move, not those that the kernel happens to."""
    estimates = []
    for lnc in (1, 2):
        with launch_settings(lnc, "trn2"), sim.record() as launches:
            op(*args)
        estimates.append(launches[0].estimate)
    one, two = (estimate.latency_us - estimate.launch_us for estimate in estimates)
    floor = max(needed_bytes / DMA_BYTES_PER_US, elements / VECTOR_ELEMENTS_PER_US)
    print(
        f"{title}, launch aside: estimated {one:.0f} µs at LNC 1, {one / floor:.1f} times the floor of {floor:.0f} µs "
        f"(aim 2); {two:.0f} µs at LNC 2, {one / two:.2f} times faster"
    )
    busy = Counter()
    for line in estimates[0].lines:
        busy[line.engine, line.op] += line.busy_us
    print("    " + ", ".join(f"{engine} {op} {time:.0f}" for (engine, op), time in busy.most_common(7)))


def bags(rng, count, length, accumulate):
    table = embedding_bag.random_rows(rng, 100_000, 128, np.ones(100_000), np.ones(100_000))
    case = embedding_bag.random_bags(rng, table, [length] * count, accumulate)
    needed = count * length * (table.shape[1] + 8) + count * 128 * 4
    report(
        f"{accumulate} bag, {count:,} bags of {length}, D = 128", case.kernel, case.args, needed, count * length * 128
    )


def main(argv):
    sim.install()
    rng = np.random.default_rng(0)
    bags(rng, 4096, 50, "float32")
    bags(rng, 512, 50, "float16")
    bags(rng, 128, 50, "float16")
    for kind, batch in (("exponential", 4), ("exponential", 64), ("zipf", 64)):
        probs = torch.from_numpy(top_p.draw(rng, kind, batch, 128_256))
        report(
            f"top_p_pivot, {batch} x 128,256 {kind} rows", ops.top_p_pivot, (probs, 0.95), probs.nbytes, probs.numel()
        )
    cut = ops.top_p_pivot(probs, 0.95)
    report("top_p_renorm, 64 x 128,256", ops.top_p_renorm, (probs, *cut), 2 * probs.nbytes, probs.numel())


if __name__ == "__main__":
    main(sys.argv[1:])
