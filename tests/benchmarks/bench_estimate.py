"""Trace public kernels, fit the cost tables to their published device times, and score the estimate.

DATA holds the tables, hardware-latencies*.csv. REPOSITORIES holds a clone of each repository that the rows name, under
its own name, and one of nki-library. The kernels' files are run, so use only repositories that you trust.
"""

import argparse
import gc
import time
from pathlib import Path
from statistics import median

from tests.benchmarks.published import folds, scores
from tests.benchmarks.published.rows import SHORT_US, TABLES, read_rows
from tests.benchmarks.published.tracing import Untraced, trace_of
from trnlab.timing import cost_table, estimate, model_version


def price(rows, traces, tables):
    """By row: the estimate under the row's own timer, with its range, and what it is bound by."""
    times, ends, bounds = {}, {}, {}
    for row in rows:
        found, extra = estimate(traces[row.id], tables[row.id]), tables[row.id].chip.profiler_us * row.profiled
        times[row.id], ends[row.id] = found.latency_us + extra, (found.low_us + extra, found.high_us + extra)
        bounds[row.id] = found.path_mostly
    return times, ends, bounds


def report(title, rows, times):
    """Print the figures by group and over all rows, and return the targets that are missed."""
    print(f"\n{title}\n{'':30}rows  median error   worst  pairs in order  ties moved over 2%  median move")
    groups = {name: [row for row in rows if scores.group_of(row) == name] for name in map(scores.group_of, rows)}
    missed = []
    for name, members in [*sorted(groups.items()), ("all", rows)]:
        found = scores.score(members, times)
        pairs = f"{f'{found.in_order}/{found.apart}':>16}{f'{found.moved}/{found.tied}':>20}{found.median_move:13.1%}"
        print(f"{name:30}{len(members):4}{found.median_error:14.1%}{found.worst_error:+8.0%}{pairs}")
        missed += [name] * (found.median_error > scores.TARGETS.get(name, 1))
    missed += ["pairs in order"] * (found.in_order < scores.ORDER_TARGET * found.apart)
    return missed + ["ties"] * (found.moved > scores.TIES_TARGET * found.tied)


def report_ranges(rows, times, ends, bounds):
    """Print the ranges that these left-out errors give, and how many measurements lie inside."""
    ratios = {row.id: row.latency_us / times[row.id] for row in rows}
    print("\nRanges, from the left-out errors")
    for bound, (low, high) in scores.ranges(rows, ratios, bounds).items():
        print(f"  {bound:8} {low:.2f} to {high:.2f}, from {list(bounds.values()).count(bound)} rows")
    inside = sum(ends[row.id][0] <= row.latency_us <= ends[row.id][1] for row in rows)
    print(f"{inside} of {len(rows)} ({inside / len(rows):.0%}) lie inside the shipped ranges.")
    if len(families := sorted({row.family for row in rows})) > 1:
        others = {name: scores.ranges([row for row in rows if row.family != name], ratios, bounds) for name in families}
        own = {row.id: others[row.family][bounds[row.id]] for row in rows}
        inside = sum(own[row.id][0] <= ratios[row.id] <= own[row.id][1] for row in rows)
        print(f"{inside} ({inside / len(rows):.0%}) lie inside ranges from the other families alone, not widened.")


def fit_and_price(rows, traces):
    """Fit the bytes, then the times, and price each row with its family left out."""
    share = cost_table("trn2").chip.crowded_sbuf_share
    if spilling := [row for row in rows if row.spills]:
        errors = folds.fit_bytes(spilling, traces)
        print("\nMedian error of the bytes, by crowded_sbuf_share:", *(f"{s}: {e:.1%}" for s, e in errors.items()))
        share = min(errors, key=errors.get)
    tables, left_out = folds.fit_times(rows, traces, share)
    for chip, table in tables.items():
        names = folds.STARTS if chip == "trn2" else folds.TRN3_SPREADS
        print(f"Fitted for {chip}:", ", ".join(f"{name} = {getattr(table.chip, name)}" for name in names), flush=True)
    if counted := [row for row in rows if row.family in {each.family for each in spilling}]:
        plain = {row.id: folds.with_constants(left_out[row.id], **folds.WITHOUT_COUNTERS) for row in counted}
        report(
            "Left out, and without the constants that come from counted bytes",
            counted,
            price(counted, traces, plain)[0],
        )
    return price(rows, traces, left_out)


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
        axes.set(xlabel="published measurement (µs)", ylabel="estimate (µs)")
        axes.legend(fontsize=8)
    figure.savefig(path, dpi=100)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of the tables")
    parser.add_argument("--repositories", type=Path, help="the folder of the clones")
    parser.add_argument("--cache", type=Path, help="a folder in which to keep the traces for the next run")
    parser.add_argument("--no-fit", action="store_true", help="score only the shipped tables; fitting takes minutes")
    parser.add_argument("--rows", action="store_true", help="print every row, with its timer")
    parser.add_argument("--plot", type=Path, help="write estimate against measurement to this picture")
    given = parser.parse_args(argv)
    if given.data is None or not (given.repositories or given.cache):
        print("Skipped the estimate's scores: they need --data and --repositories (see --help).")
        return 0
    if not (rows := read_rows(given.data)):
        parser.error(f"{given.data} holds no {TABLES} with a row that the simulator can run")
    traces = {}
    for row in rows:
        try:
            traces[row.id] = trace_of(row, given.repositories, given.cache)
        except Untraced as problem:
            print(f"Not traced: {row.id}: {problem}")
        gc.collect()
        gc.freeze()  # the traces are millions of objects that stay to the end
    print(f"Model {model_version('trn2')}: {len(traces)} of {len(rows)} rows were traced.")
    try:
        missed = _run(given, [row for row in rows if row.id in traces], traces) if traces else []
    finally:
        gc.unfreeze()
    missed += ["rows that were not traced"] * (len(traces) < len(rows))
    print(f"\nMissed: {'; '.join(missed)}" if missed else "\nEvery target is met.")
    return 1 if missed else 0


def _run(given, rows, traces):
    started = time.process_time()
    shipped = price(rows, traces, {row.id: cost_table(row.chip) for row in rows})[0]
    cost = (time.process_time() - started) / sum(len(trace.instructions) for trace in traces.values())
    print(f"Estimating took {1e6 * cost:.0f} µs of CPU time per instruction.")
    panels = {"shipped constants": shipped}
    missed = report("Shipped constants", rows, shipped)
    itself = scores.score(rows, {row.id: row.latency_us for row in rows})
    print(f"The published times themselves differ by over 2% in {itself.moved} of those {itself.tied} ties.")
    raw = {row.id: shipped[row.id] - cost_table(row.chip).chip.profiler_us * row.profiled for row in rows}
    report("The same, without adding profiler_us where a row is the profiler's total_time", rows, raw)
    if spilling := [row for row in rows if row.spills]:
        errors = folds.byte_errors(spilling, traces, cost_table("trn2"))
        print(
            f"\nBytes moved with spills: median error {median(map(abs, errors)):.1%}, worst {max(errors, key=abs):+.0%}"
        )
    if not given.no_fit:
        times, ends, bounds = fit_and_price(rows, traces)
        panels["own family left out of the fit"] = times
        missed = report("Own family left out of the fit", rows, times)
        report_ranges(rows, times, ends, bounds)
    for row in rows if given.rows else ():
        errors = (f"{times[row.id] / row.latency_us - 1:+6.0%}" for times in panels.values())
        print(f"{row.id:60}{'total_time' if row.profiled else 'benchmark':>11}{row.latency_us:10.1f}", *errors)
    if given.plot:
        plot(rows, panels, given.plot)
    return missed


if __name__ == "__main__":
    raise SystemExit(main())
