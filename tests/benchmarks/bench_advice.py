"""How good is the advice of `trnlab profile`?

First, each rule's promised gain against the real change of the estimate, on a kernel and its fixed twin. Then, on the
public optimisation ladders: how often the author's next step is among the first three tips. That needs the tables and
the clones, or the cached traces, as `bench_estimate` does.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from statistics import mean, median

from tests.benchmarks.published.ladders import steps
from tests.benchmarks.published.rows import read_rows
from tests.benchmarks.published.tracing import Untraced, trace_of
from tests.profiling.twins import TWINS
from trnlab.profiling import profile
from trnlab.timing import estimate

FIRST = 3


def report_twins():
    print("Promised gain over the real change of the estimate. The target is 0.7 to 1.3.")
    for name, twin in TWINS.items():
        found, fixed = profile(twin.launch(fixed=False).trace), twin.launch(fixed=True).estimate
        promised = sum(tip.gain_us for tip in found.advice if tip.rule == twin.rule)
        print(f"  {promised / (found.latency_us - fixed.latency_us):5.2f}  {promised:6.1f} µs  {name}")


def report_ladders(rows, repositories, cache):
    hits, ratios = defaultdict(list), []
    print(f"The author's next step, and the first {FIRST} tips. The steps' rules are model-labelled.")
    for step in steps(rows):
        try:
            before, after = (trace_of(row, repositories, cache) for row in (step.before, step.after))
        except Untraced as problem:
            print(f"  not traced: {step.after.id}: {problem}")
            continue
        found = profile(before, lnc=2)  # every trn2 has the second core, whether or not the next step takes it
        tips = found.advice[:FIRST]
        named = [tip for tip in tips if tip.rule in step.rules]
        hits[step.kind].append((bool(named), any(tip.rule in step.rules[:1] for tip in tips)))
        real_us = found.latency_us - estimate(after).latency_us
        if named and real_us > 0:
            ratios.append(named[0].gain_us / real_us)
        listed = ", ".join(f"{tip.rule} {tip.gain_us:.1f}" for tip in tips)
        wanted = " or ".join(step.rules) or "no rule"
        print(f"  {'hit ' if named else 'miss'} {step.after.id} ({wanted}; the estimate fell {real_us:.1f}): {listed}")
    every = [hit for own in hits.values() for hit in own]
    print(f"Any of a step's changes: {sum(hit for hit, _ in every)} of {len(every)} steps.")
    print(f"Its main change: {sum(main for _, main in every)} of {len(every)} steps.")
    by_kind = mean(mean(hit for hit, _ in own) for own in hits.values())
    print(f"With the same step at several shapes counted once: {by_kind:.0%} of {len(hits)} kinds of step.")
    close = sum(0.7 <= ratio <= 1.3 for ratio in ratios)
    print(
        f"The first named tip's gain over the fall of the estimate by the whole step, where it fell: median "
        f"{median(ratios):.2f}, and within 30% for {close} of {len(ratios)}."
    )


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of the tables")
    parser.add_argument("--repositories", type=Path, help="the folder of the clones")
    parser.add_argument("--cache", type=Path, help="a folder in which to keep the traces for the next run")
    given = parser.parse_args(argv)
    report_twins()
    if given.data is None or not (given.repositories or given.cache):
        print("Skipped the ladders: they need --data and --repositories (see --help).")
    else:
        report_ladders(read_rows(given.data), given.repositories, given.cache)


if __name__ == "__main__":
    main()
