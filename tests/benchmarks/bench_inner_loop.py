"""The CPU time of `simulate --no-track` over that of a bare script that checks the same case with `trnlab.sim.run`."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

BARE = """
import numpy as np
import trnlab

trnlab.sim.install()
from example_kernel import double

x = np.random.default_rng(0).standard_normal((300, 2048)).astype("float32")
launch = trnlab.sim.run(double, (x,), lnc=1)
assert (launch.outputs == x * 2).all()
print(launch.estimate.latency_us)
"""
CASE = ["-m", "trnlab", "simulate", "-k", "rows=300,dtype=float32"]
WAYS = {
    "bare script": ["bare.py"],
    "--no-track": [*CASE, "--lnc", "1", "--no-track"],
    "--no-track, both LNCs": [*CASE, "--no-track"],
    "tracked": [*CASE, "--lnc", "1"],
}


def cpu_seconds(arguments, folder, env):
    """Of the whole process tree: trnlab waits for its workers, so their time is counted with its own."""
    before = os.times()
    subprocess.run([sys.executable, *arguments], cwd=folder, env=env, check=True, capture_output=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def main(argv):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--skip-tracked", action="store_true")
    given = parser.parse_args(argv)
    ways = {name: way for name, way in WAYS.items() if name != "tracked" or not given.skip_tracked}
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as bytecode:
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": bytecode}  # as when installed
        cpu_seconds(["-m", "trnlab", "init"], folder, env)
        Path(folder, "bare.py").write_text(BARE)
        rounds = [[cpu_seconds(way, folder, env) for way in ways.values()] for _ in range(1 + given.repeats)]
    least = dict(zip(ways, map(min, zip(*rounds[1:], strict=True)), strict=True))
    for name, seconds in least.items():
        print(f"{name}: {seconds:.2f} CPU-seconds, {seconds / least['bare script']:.1f} times the bare script")


if __name__ == "__main__":
    main(sys.argv[1:])
