"""False alarms and caught slowdowns of the torch backend on a loaded CPU: in turns, and by stored runs alone.

Every time is really measured, each run in a process of its own, and judged by the real gate. A slower formula does 21
equal steps in place of 20. An identical one counts as edited, so that it always has to stand the turns.
"""

import argparse
import itertools
import multiprocessing
import os
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

import numpy as np

from trnlab.backends.framework import Torch, describe_machine
from trnlab.backends.neuron.readiness import Toolkit
from trnlab.cases.task import Task
from trnlab.execution import jobs
from trnlab.execution.process import ENVIRONMENT
from trnlab.execution.turns import Side, take_turns
from trnlab.execution.workplace import Workplace
from trnlab.gate import Gate, Sweep, TakenTurns

SUITE = """
import torch, trnlab

STEPS = {steps}
WORK = {{
    "small calls": ((8, 16), lambda x: x + 1),
    "softmax": ((32, 512), lambda x: torch.softmax(x, -1)),
    "matmul": ((96, 96), lambda x: x @ x),
    "memory": ((256, 2048), lambda x: x * 2),
    "sort": ((8, 1024), lambda x: x.sort().values),
}}

@trnlab.sweep(work=list(WORK))
def formula(rng, work):
    shape, step = WORK[work]

    def repeated(x):
        for _ in range(STEPS):
            y = step(x)
        return y

    x = rng.standard_normal(shape).astype("float32")
    return trnlab.Case(kernel=step, args=(x,), check=bool, torch_reference=repeated, warmup=5, iterations=20)
"""
WORKS = {"small calls": 3, "softmax": 3, "matmul": 2, "memory": 1, "sort": 1}
"""How many of ten trials each gets. The last two take far longer."""
VERSIONS = {"baseline": 20, "identical": 20, "5% slower": 21}
HISTORIES = (1, 10)
FORK = multiprocessing.get_context("fork")


def load():
    """Bursts of arithmetic and of memory traffic, from a scheduler's slice to longer than a run."""
    block = np.ones(8 << 20, np.float32)
    while os.getppid() != 1:
        end, work = time.monotonic() + 10 ** random.uniform(-2.5, 0.3), random.choice([block.copy, block[:999].sum])
        while time.monotonic() < end:
            work()
        time.sleep(10 ** random.uniform(-2.5, 0.3))


def side(folder, version, work):
    place = Path(folder, version)
    case = f"timed/formula[work={work}]"
    task = Task(source=str(place / "timed.py"), suite="timed", case=case, params={}, lnc=1, target="trn2", seed=0)
    return Side(Workplace(place, place), task)


def measure(backend, timed):
    ours, theirs = FORK.Pipe()
    process = FORK.Process(target=lambda: theirs.send(jobs.run_task(backend, timed.task, timed.place.cwd)))
    process.start()
    result = ours.recv()
    process.join()
    assert result.status == "passed", result.message
    return result


def trial(backend, baseline, candidate, stored):
    """The verdict of each rule with each length of history, and a run to store."""
    first, second = (measure(backend, candidate).model_copy(update={"code_hash": "edited"}) for _ in range(2))
    pairs, verdicts = None, {}
    for length in HISTORIES:
        history = [Sweep.of([run], run_id=str(number), time=number) for number, run in enumerate(stored[-length:])]
        gate = Gate(Sweep(run_id="now", time=length), history)
        judged = gate.judge(first)
        rerun, wanted = gate.wants_rerun(judged), gate.wants_turns(judged)
        pairs = pairs or take_turns(backend, baseline, candidate, wanted.least_pct)
        for rule, turns in ("stored runs", None), ("in turns", TakenTurns(wanted.baseline, pairs)):
            verdicts[rule, length] = gate.judge(first, rerun and (rerun, second), turns).verdicts[0]
    return verdicts, second


def main(identical, slower, minutes, loads):
    backend = Torch("cpu", describe_machine("cpu"), Toolkit(), 60)
    for _ in range(loads):
        FORK.Process(target=load, daemon=True).start()
    jobs.start(backend)
    works = itertools.cycle(Counter(WORKS).elements())
    trials = list(zip(["identical"] * identical + ["5% slower"] * slower, works, strict=False))
    random.shuffle(trials)
    flagged, seen, load_averages, deadline = Counter(), {}, [], time.monotonic() + 60 * minutes
    with tempfile.TemporaryDirectory() as folder:
        for version, steps in VERSIONS.items():
            Path(folder, version).mkdir()
            Path(folder, version, "timed.py").write_text(SUITE.format(steps=steps))
        stored = {work: [] for work in WORKS}
        for work in list(WORKS) * max(HISTORIES):
            stored[work].append(measure(backend, side(folder, "baseline", work)))
        for version, work in itertools.takewhile(lambda _: time.monotonic() < deadline, trials):
            verdicts, run = trial(backend, side(folder, "baseline", work), side(folder, version, work), stored[work])
            if version == "identical":
                stored[work].append(run.model_copy(update={"code_hash": stored[work][0].code_hash}))
            flagged.update((*key, version) for key, verdict in verdicts.items() if verdict.outcome == "regressed")
            seen.setdefault((work, version), []).append(verdicts["in turns", 1])
            load_averages.append(os.getloadavg()[0])
            print(version, work, verdicts["in turns", 1].summary, file=sys.stderr)
    identical, slower = (sum(len(seen[key]) for key in seen if key[1] == name) for name in ("identical", "5% slower"))
    least, middle, most = np.percentile(load_averages, [0, 50, 100])
    print(f"{backend.machine}, {os.cpu_count()} CPUs, load average {middle:.1f} ({least:.1f} to {most:.1f})")
    print(f"{'':28}{f'false, of {identical}':>18}{f'caught, of {slower}':>18}")
    for rule in "stored runs", "in turns":
        for length in HISTORIES:
            counts = (flagged[rule, length, "identical"], identical), (flagged[rule, length, "5% slower"], slower)
            print(f"{f'{rule}, {length} earlier':28}" + "".join(f"{f'{n} ({n / of:.1%})':>18}" for n, of in counts))
    for (work, version), verdicts in sorted(seen.items()):
        paired = [verdict for verdict in verdicts if verdict.turns]
        changes = [verdict.change_pct for verdict in paired]
        print(
            f"{work}, {version}: {median(v.baseline for v in paired):,.0f} µs, change {median(changes):+.1f}% "
            f"({min(changes):+.1f} to {max(changes):+.1f}), {median(v.turns.pairs for v in paired):g} pairs, "
            f"{sum(v.outcome == 'regressed' for v in verdicts)} of {len(verdicts)} flagged"
        )


if __name__ == "__main__":
    if not ENVIRONMENT.items() <= os.environ.items():  # the allocator and the BLAS read it at the start
        os.execve(sys.executable, sys.orig_argv, os.environ | ENVIRONMENT)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--identical", type=int, default=400)
    parser.add_argument("--slower", type=int, default=100)
    parser.add_argument("--minutes", type=float, default=60, help="No trial starts after this time.")
    parser.add_argument("--loads", type=int, default=max(1, os.cpu_count() // 2), help="Processes that add load.")
    main(**vars(parser.parse_known_args()[0]))
