"""How often the rule for measured latency raises a false alarm, what it catches, and what gating a case costs."""

import argparse
import json
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trnlab.cases.result import Result
from trnlab.gate import Gate, Point, Sweep, judge_latency
from trnlab.gate.latency import judge_level, typical

SCALES = (1.0, 1.02, 1.05, 1.10)
THINNING = {"CUDA.jl": 5, "Metal.jl": 3}
"""These projects have far more runs than the others, so only every so-many counts."""
DEVIATIONS_TRIED = (2.5, 2.6, 2.7, 2.8, 2.9, 3.0, 3.1, 3.2)
HEADER = f"{'':44}{'runs':>6}{'false':>8}{'+2%':>7}{'+5%':>7}{'+10%':>7}"


class Comparison(NamedTuple):
    group: str
    history: list[list[float]]
    candidate: list[float]
    following: list[float]


def comparisons(path, *, whole_history=False):
    """Every run of a steady stretch of 10 or more that has 5 runs before it and one after."""
    for series in map(json.loads, path.read_text("utf-8").splitlines()):
        runs, accelerator = series["runs"], series["device"] != "cpu"
        for start, stop in series["stretches"]:
            for index in range(start + 5, stop - 1) if stop - start >= 10 else ():
                thinned = series["ci_run"][index] % THINNING.get(series["source"], 1)
                if not (accelerator and (thinned or index >= len(runs) - 4)):
                    history = runs[max(0 if whole_history else start, index - 100) : index]
                    yield Comparison(series["source"], history, runs[index], runs[index + 1])


def flags(cases):
    """Per comparison and scale: whether one run is flagged, and whether the following run is as well."""

    def flagged(history, run, scale):
        return judge_latency(history, [sample * scale for sample in run]).regressed

    once = np.array([[flagged(case.history, case.candidate, scale) for scale in SCALES] for case in cases])
    twice = once.copy()
    for row, column in np.argwhere(once):
        twice[row, column] = flagged(cases[row].history, cases[row].following, SCALES[column])
    return once, twice


def held_out(cases):
    """Each project judged with the narrowest margin that keeps the other projects at 1% false alarms."""
    reduced = [([typical(run) for run in case.history], typical(case.candidate)) for case in cases]
    alarms = {
        width: np.array([judge_level(*pair, deviations=width).regressed for pair in reduced])
        for width in DEVIATIONS_TRIED
    }
    groups = np.array([case.group for case in cases])
    widths = defaultdict(lambda: DEVIATIONS_TRIED[-1])
    for group in set(groups):
        for width in reversed(DEVIATIONS_TRIED):
            if alarms[width][groups != group].mean() <= 0.01:
                widths[group] = width
    return np.array(
        [
            [judge_level(history, value * scale, deviations=widths[group]).regressed for scale in SCALES]
            for group, (history, value) in zip(groups, reduced, strict=True)
        ]
    )


def show(name, flagged):
    false, *caught = 100 * flagged.mean(axis=0)
    print(f"{name:44}{len(flagged):6}{false:8.2f}" + "".join(f"{share:7.1f}" for share in caught))


def score(folder):
    """Print the rates, and return the targets that were missed."""
    accelerator = list(comparisons(folder / "accelerator.jsonl"))
    once, twice = flags(accelerator)
    jmh_once, jmh_twice = flags(list(comparisons(folder / "jmh.jsonl")))
    print(f"Percent of runs flagged\n{HEADER}")
    show("accelerator, one run", once)
    show("accelerator, with the confirming run", twice)
    show("JMH, one run", jmh_once)
    show("JMH, with the confirming run", jmh_twice)
    show("accelerator, margin fitted on other projects", held_out(accelerator))
    for group in sorted({case.group for case in accelerator}):
        show(f"  {group}", once[[case.group == group for case in accelerator]])
    for count in (1, 3):
        short = [case._replace(history=case.history[-count:]) for case in accelerator]
        show(f"history of {count}, with the confirming run", flags(short)[1])
    whole = list(comparisons(folder / "accelerator.jsonl", whole_history=True))
    verdicts = [judge_latency(case.history, case.candidate) for case in whole]
    steps, drifts = (100 * np.mean([v.regressed and v.drifted == kind for v in verdicts]) for kind in (False, True))
    print(f"With older shifts left in the history: {steps:.2f}% flagged as a step, {drifts:.2f}% as drift")
    one, two = 100 * once.mean(axis=0), 100 * twice.mean(axis=0)
    targets = {
        "at most 1.0% false alarms": one[0] <= 1.0,
        "29 / 46 / 63% caught": all(one[1:] >= (29, 46, 63)),
        "at most 0.2% false alarms when confirmed": two[0] <= 0.2,
        "42% of +5% caught when confirmed": two[2] >= 42,
        "at most 1.6% false alarms on JMH": jmh_once[:, 0].mean() <= 0.016,
    }
    return [name for name, met in targets.items() if not met]


def cost(sweeps=200, cases=5000):
    rng = np.random.default_rng(0)
    common = {"suite": "suite", "params": {}, "lnc": 1, "status": "passed"}
    kinds = {
        "estimated": {"backend": "sim", "metrics": {"estimated_latency_us": 100.0, "max_abs_err": 1e-3}},
        "measured": {"backend": "neuron", "samples": {"device_latency": [100.0] * 100}, "metrics": {"max_abs_err": 0}},
    }
    for kind, fields in kinds.items():
        results = [Result(case=f"suite/case[n={n}]", **common, **fields) for n in range(cases)]
        series, point = [result.series for result in results], Point.of(results[0])
        earlier = []
        for index, wobble in enumerate(rng.uniform(0.995, 1.005, sweeps)):
            noisy = point._replace(values={name: value * wobble for name, value in point.values.items()})
            earlier.append(Sweep(f"run{index}", index, points=dict.fromkeys(series, noisy)))
        start = time.process_time()
        gate = Gate(Sweep("now", sweeps), earlier)
        for result in results:
            gate.judge(result)
        each = 1000 * (time.process_time() - start) / cases
        print(f"Gating {cases:,} {kind} cases against {sweeps} sweeps: {each:.2f} ms of CPU a case")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds timing-series/")
    data = parser.parse_known_args(argv)[0].data
    cost()
    if data is None or not (data / "timing-series").is_dir():
        print("Skipped the error rates: they need --data DIR, with DIR/timing-series.")
        return 0
    missed = score(data / "timing-series")
    print(f"Missed: {'; '.join(missed)}" if missed else "Every required target is met.")
    return 1 if missed else 0


if __name__ == "__main__":
    raise SystemExit(main())
