"""How close the picks of `trnlab tune` come to the measured best, on published sweeps of block sizes.

The folders are those of bench_estimate.py, and so is the cache of traces.
"""

import argparse
import json
from collections import defaultdict
from itertools import combinations
from pathlib import Path

from tests.benchmarks.published import folds
from tests.benchmarks.published.rows import read_rows
from tests.benchmarks.published.tracing import trace_of
from trnlab.backends.launches import price_traces
from trnlab.cases.result import Result, Status
from trnlab.cases.space import Axis, Space
from trnlab.cases.trials import TOO_CLOSE, Search, Trial
from trnlab.timing import cost_table

FEWEST_SETTINGS = 6
FIRST_TARGET, FIVE_TARGET = 0.05, 0.02


def sweeps_among(rows):
    """Rows that differ in nothing but the plain arguments of one kernel."""
    groups = defaultdict(dict)
    for row in rows:
        inputs = json.loads(row.inputs)
        arrays = json.dumps({name: value for name, value in inputs.items() if isinstance(value, dict)})
        groups[row.chain, row.commit, row.path, row.function, row.lnc, arrays][row.inputs] = row
    return [list(group.values()) for group in groups.values() if len(group) >= FEWEST_SETTINGS]


def search_over(rows, traces, costs):
    axis = Axis(name="row", code=[row.id for row in rows], values=[], is_ordered=False, current=None)
    search = Search(rows[0].chain, rows[0].lnc, Space(axes=[axis]))
    for at, trace in enumerate(traces):
        status = Status.FAILED if any(finding.severity == "error" for finding in trace.findings) else Status.PASSED
        result = Result(suite="", case="", params={}, lnc=trace.lnc, backend="sim", status=status)
        price_traces([trace], costs).fill(result)
        search.trials[at,] = Trial(point=(at,), simulated=result)
    return search


def score(title, sweeps, traces, costs):
    """Print the figures, and return whether a target is missed."""
    print(title)
    missed, orders = False, defaultdict(list)
    for rows in sweeps:
        search = search_over(rows, [traces[row.id] for row in rows], costs)
        times = [(trial.estimate_us, rows[trial.point[0]].latency_us) for trial in search.ranking()]
        best, worst = min(row.latency_us for row in rows), max(row.latency_us for row in rows)
        first, of_five = (min(measured for _, measured in times[:count]) / best - 1 for count in (1, 5))
        print(
            f"  {search.case}: {len(rows)} settings, the slowest {worst / best - 1:.0%} over the measured best. "
            f"The first pick is {first:.2%} over it, and the best of the first five {of_five:.2%}."
        )
        missed |= first > FIRST_TARGET or of_five > FIVE_TARGET
        for fast, slow in combinations(times, 2):
            orders["within" if slow[0] <= (1 + TOO_CLOSE) * fast[0] else "beyond"].append(fast[1] < slow[1])
    for side, right in sorted(orders.items()):
        print(f"  Pairs with estimates {side} {TOO_CLOSE:.0%}: {sum(right)} of {len(right)} are in the measured order.")
    return missed


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--data", "--repositories", "--cache"):
        parser.add_argument(name, type=Path)
    given = parser.parse_args(argv)
    if given.data is None or not (given.repositories or given.cache):
        print("Skipped the scores of tune: they need --data and --repositories (see --help).")
        return 0
    sweeps = sweeps_among(read_rows(given.data))
    traces = {row.id: trace_of(row, given.repositories, given.cache) for rows in sweeps for row in rows}
    starts = {name: start for name, (start, _) in folds.STARTS.items()}
    unfitted = folds.with_constants(cost_table("trn2"), **starts, **folds.WITHOUT_COUNTERS)
    missed = score("Shipped constants, which were fitted to these rows among others", sweeps, traces, None)
    score("The constants before any fit", sweeps, traces, unfitted)
    return int(missed or not sweeps)


if __name__ == "__main__":
    raise SystemExit(main())
