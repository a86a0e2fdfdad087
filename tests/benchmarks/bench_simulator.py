"""The simulator's speed, with every check and the estimate on: against plain NumPy, and against another commit."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from trnlab import sim

ROOT = Path(__file__).parents[2]
FIRST_RELEASE = "e0872c6"
SMALL = ("in_place", "streamed", "matmuls", "softmaxes")


def seconds(function):
    start = time.process_time()
    function()
    return time.process_time() - start


def attention_of(batch=1):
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


def attention():
    sim.install()
    with threadpool_limits(1):
        simulated, plain = attention_of()
        count = simulated()
        ours, theirs = np.min([(seconds(simulated), seconds(plain)) for _ in range(7)], axis=0)
    print(f"(1, 4096, 128) bfloat16 attention, {count:,} instructions: {ours:.3f} s, {ours / theirs:.2f} times NumPy's")


def python(source, *arguments, cwd=None):
    env = os.environ | {"PYTHONPATH": str(source), "OMP_NUM_THREADS": "1"}
    return subprocess.run([sys.executable, *arguments], env=env, cwd=cwd, check=True, capture_output=True).stdout


def workload(sources, name, steps, repeats):
    """The best of some runs on each source, which take turns. Each run is a process of its own."""
    script = Path(__file__).with_name("simulator_workloads.py")
    runs = [[json.loads(python(source, script, name, str(steps))) for source in sources] for _ in range(repeats)]
    then, now = ({key: min(run[key] for run in own) for key in own[0]} for own in zip(*runs, strict=True))
    times = f"{1e6 * then['seconds'] / then['instructions']:.0f} -> {1e6 * now['seconds'] / now['instructions']:.0f} µs"
    peaks = f"{then['peak_bytes'] / 1e6:.0f} -> {now['peak_bytes'] / 1e6:.0f} MB"
    ratios = {key: f"{now[key] / then[key]:.2f}" for key in now}
    print(f"{name}, {now['instructions']:,} instructions: {times} each, {ratios['seconds']} of the time", end=" ")
    print(f"({ratios['launch']} without the estimate); {peaks}, {ratios['peak_bytes']} of the memory")


def sweep(sources):
    """The earlier commit's default cases, each commit with its own kernels, into a new store.

    Cases that have since moved to `--full` take a command of their own, as that option lengthens property sweeps.
    """
    then, now = (set(python(source, "-m", "trnlab", "list").decode().splitlines()) for source in sources)
    commands = [[f"-k{case}$" for case in then & now]]
    commands += [["--full", *(f"-k{case}$" for case in then - now)]] if then - now else []
    times = []
    for source, selections in zip(sources, ([[]], commands), strict=True):
        with tempfile.TemporaryDirectory() as folder:
            before = os.times()
            for selection in selections:
                python(source, "-m", "trnlab", "simulate", *selection, cwd=folder)
            after = os.times()
        times.append((after.elapsed - before.elapsed, sum(after[2:4]) - sum(before[2:4])))
    for label, old, new in zip(("wall time", "CPU time"), *times, strict=True):
        print(f"trnlab simulate, {label}: {old:.0f} -> {new:.0f} s, {new / old:.2f} of it")


def main(argv):
    parts = ["attention", "small", "large", "sweep"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", default=FIRST_RELEASE, metavar="COMMIT")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    given = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", given.against, "src"], cwd=ROOT, check=True, capture_output=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        sources = Path(folder, "src"), ROOT / "src"
        python(sources[0], "-m", "compileall", "-q", *sources)
        if "attention" in given.only:
            attention()
        for name in SMALL if "small" in given.only else ():
            workload(sources, name, 6000, repeats=5)
        if "large" in given.only:
            workload(sources, "tiled_matmul", 200_000, repeats=1)
        if "sweep" in given.only:
            sweep(sources)


if __name__ == "__main__":
    main(sys.argv[1:])
