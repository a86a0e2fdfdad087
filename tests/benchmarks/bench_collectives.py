"""How the simulator's time and memory grow with the number of ranks, and the estimate against published times."""

import sys
import tracemalloc

import numpy as np
from threadpoolctl import threadpool_limits

from tests.benchmarks.bench_simulator import seconds
from tests.timing.published_collectives import PUBLISHED, estimated_us
from trnlab import sim


def peak_bytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def row_parallel_on(ranks):
    from nki.collectives import ReplicaGroup

    from trnlab_kernels.tensor_parallel import row_parallel_matmul

    rng, group = np.random.default_rng(0), ReplicaGroup([list(range(ranks))])
    calls = [(*(rng.random((512, n), np.float32).astype("bfloat16") for n in (128, 1024)), group) for _ in range(ranks)]

    def simulated():
        for launch in sim.run_ranks(row_parallel_matmul, calls, lnc=2):
            assert launch.estimate
            assert not launch.findings

    return simulated


def main(argv):
    sim.install()
    print("row_parallel_matmul, (128, 512, 1024) in bfloat16 on each rank at LNC 2, least CPU time of 5:")
    with threadpool_limits(1):
        for ranks in (2, 8, 64):
            simulated = row_parallel_on(ranks)
            ms, megabytes = 1000 * min(seconds(simulated) for _ in range(5)), peak_bytes(simulated) / 1e6
            each = f"{ms / ranks:.1f} ms and {megabytes / ranks:.2f} MB a rank"
            print(f"  {ranks} ranks: {ms:.0f} ms and {megabytes:.1f} MB, which is {each}")
    for point in PUBLISHED:
        print(f"{point}: estimated {estimated_us(point):.1f} µs")


if __name__ == "__main__":
    main(sys.argv[1:])
