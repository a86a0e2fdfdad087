"""The simulator's speed, with every check and the estimate on: against plain NumPy, and against its own size."""

import sys
import time
import tracemalloc

import numpy as np
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from trnlab import sim


def seconds(function):
    start = time.process_time()
    function()
    return time.process_time() - start


def peak_bytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def attention_of(batch):
    from trnlab_kernels.attention import sd_attention

    rng = np.random.default_rng(0)
    q, k, v = (rng.standard_normal((batch, *size)).astype("bfloat16") for size in [(128, 4096)] * 2 + [(4096, 128)])

    def simulated():
        launch = sim.run(sd_attention, (q, k, v))
        assert launch.estimate
        assert not launch.findings
        return launch.instruction_count

    def plain():
        wide_q, wide_k, wide_v = (x[0].astype(np.float32) for x in (q, k, v))
        return (softmax(0.125 * (wide_q.T @ wide_k), axis=-1) @ wide_v).T.astype(q.dtype)

    return simulated, plain


def main(argv):
    sim.install()
    with threadpool_limits(1):
        simulated, plain = attention_of(1)
        count = simulated()
        ours, theirs = np.min([(seconds(simulated), seconds(plain)) for _ in range(7)], axis=0)
        print(f"(1, 4096, 128) bfloat16 attention, least CPU time of 7: simulator {ours:.3f} s, NumPy {theirs:.3f} s")
        print(f"  ratio {ours / theirs:.2f} (target: at most 3)")
        tenfold, _ = attention_of(10)
        instructions, longer = tenfold() / count, min(seconds(tenfold) for _ in range(2))
        memory = peak_bytes(tenfold) / peak_bytes(simulated)
        print(
            f"{instructions:.1f} times its {count:,} instructions: {longer / ours:.1f} times the time, "
            f"{memory:.1f} times the memory"
        )


if __name__ == "__main__":
    main(sys.argv[1:])
