"""Score the latency estimate against published device measurements.

It needs DIR/hardware-latencies.csv, and for each row a file <id>.trace, from
`trnlab.sim.run(..., arithmetic=False).trace.save(file)`.
"""

import argparse
import csv
import gc
import time
from itertools import combinations
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tests.benchmarks.latency_fit import Model
from trnlab.timing import estimate, model_version
from trnlab.timing.graph import build_graph
from trnlab.trace import load

SHORT_US = 40
MAX_FITTED_INSTRUCTIONS = 10_000
"""Longer traces are scored but not fitted to, for speed."""


class Row(NamedTuple):
    id: str
    family: str
    chain: str
    chip: str
    latency_us: float
    profiled: bool

    @property
    def group(self):
        if self.latency_us < SHORT_US:
            return f"under {SHORT_US} µs"
        return "matmul" if self.family.startswith("matmul") else "other"


def read_rows(path):
    """The rows of grade A and B that are written in current NKI."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        return [
            Row(
                r["id"],
                r["family"],
                r["chain"],
                r["chip"],
                float(r["latency_us"]),
                "profiler" in r["what_was_measured"],
            )
            for r in csv.DictReader(file)
            if r["grade"] in ("A", "B") and r["api"] != "legacy"
        ]


def score(rows, estimates):
    """The median absolute error, the share within 40%, and the pairs in the right order and in all."""
    errors = [abs(estimates[row.id] / row.latency_us - 1) for row in rows]
    pairs = [
        estimates[fast.id] < estimates[slow.id]
        for fast, slow in combinations(sorted(rows, key=lambda row: row.latency_us), 2)
        if fast.chain and fast.chain == slow.chain and slow.latency_us > 1.1 * fast.latency_us
    ]
    return median(errors), sum(error <= 0.4 for error in errors) / len(errors), sum(pairs), len(pairs)


def report(title, rows, estimates):
    """Print the figures by group and by family, and return the groups that miss a required target."""
    print(f"\n{title}\n{'':34}rows  median error  within 40%  pairs in order")
    groups = {name: [row for row in rows if row.group == name] for name in sorted({row.group for row in rows})}
    long = [row for row in rows if row.latency_us >= SHORT_US]
    families = {f"  family {row.family}": [other for other in long if other.family == row.family] for row in long}
    missed = []
    for name, members in (groups | families).items():
        error, within, right, pairs = score(members, estimates)
        print(f"{name:34}{len(members):4}{error:14.1%}{within:12.0%}{f'{right}/{pairs}':>16}")
        if name in ("matmul", "other") and (error > 0.2 or within < 0.8 or right < 0.9 * pairs):
            missed.append(f"{name} ({title})")
    return missed


def leave_families_out(rows, traces):
    """Each row's estimate with constants that were fitted without its family."""
    model = Model({row.id: build_graph(traces[row.id]) for row in rows})
    # The profiler adds about 5 µs, which would skew the launch overhead.
    usable = [row for row in rows if not (row.profiled and row.latency_us < SHORT_US)]
    usable = [row for row in usable if len(traces[row.id].instructions) <= MAX_FITTED_INSTRUCTIONS]
    print(f"\nFitted to {len(usable)} rows: {model.fit(usable)}", flush=True)
    estimates = {}
    for family in sorted({row.family for row in rows}):
        constants = model.fit([row for row in usable if row.family != family])
        print(f"Without {family}: {constants}", flush=True)
        estimates |= {row.id: model.latency_us(row, constants) for row in rows if row.family == family}
    return estimates


def plot(rows, panels, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.2 * len(panels), 5.2), layout="constrained")
    ends = [10, 2 * max(row.latency_us for row in rows)]
    for axes, (title, estimates) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        axes.fill_between(ends, [0.6 * x for x in ends], [1.4 * x for x in ends], color="0.92", label="within 40%")
        axes.plot(ends, ends, color="0.5", linewidth=0.8)
        axes.axvline(SHORT_US, color="0.5", linewidth=0.8, linestyle=":", label=f"{SHORT_US} µs")
        for family, marker in zip(sorted({row.family for row in rows}), "os^Dv<>PX*", strict=False):
            points = [(row.latency_us, estimates[row.id]) for row in rows if row.family == family]
            axes.scatter(*zip(*points, strict=True), s=16, marker=marker, alpha=0.75, label=family)
        axes.set(xscale="log", yscale="log", xlim=ends, ylim=ends, title=title)
        axes.set(xlabel="published measurement on trn2 (µs)", ylabel="estimate (µs)")
        axes.legend(fontsize=8)
    figure.savefig(path, dpi=100)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds hardware-latencies.csv")
    parser.add_argument("--traces", type=Path, help="the folder of saved traces; by default DATA/traces")
    parser.add_argument("--fit", action="store_true", help="refit, with each family left out in turn (minutes)")
    parser.add_argument("--rows", action="store_true", help="print every row")
    parser.add_argument("--plot", type=Path, help="write estimate against measurement to this picture")
    given = parser.parse_args(argv)
    if given.data is None or not (given.data / "hardware-latencies.csv").is_file():
        print("Skipped the estimate's scores: they need --data DIR, with DIR/hardware-latencies.csv.")
        return 0
    eligible, folder = read_rows(given.data / "hardware-latencies.csv"), given.traces or given.data / "traces"
    rows = [row for row in eligible if (folder / f"{row.id}.trace").is_file()]
    if not rows:
        print(f"Skipped the estimate's scores: {folder} holds no saved trace (see --help).")
        return 0
    print(f"Model {model_version('trn2')}: {len(rows)} of {len(eligible)} eligible rows have a trace.")
    gc.disable()  # the traces are millions of objects that stay to the end
    try:
        return _run(given, rows, {row.id: load(folder / f"{row.id}.trace") for row in rows})
    finally:
        gc.enable()


def _run(given, rows, traces):
    started = time.process_time()
    panels = {"shipped constants": {row.id: estimate(traces[row.id]).latency_us for row in rows}}
    cost = (time.process_time() - started) / sum(len(trace.instructions) for trace in traces.values())
    print(f"Estimating took {1e6 * cost:.0f} µs of CPU time per instruction.")
    if given.fit:
        panels["own family left out of the fit"] = leave_families_out(rows, traces)
    for row in rows if given.rows else ():
        errors = (f"{estimates[row.id] / row.latency_us - 1:+6.0%}" for estimates in panels.values())
        print(f"{row.id:60}{row.latency_us:10.1f}", *errors)
    missed = [group for title, estimates in panels.items() for group in report(title, rows, estimates)]
    if given.plot:
        plot(rows, panels, given.plot)
    print(f"\nMissed: {'; '.join(missed)}" if missed else "\nEvery required target is met.")
    return 1 if missed else 0


if __name__ == "__main__":
    raise SystemExit(main())
