"""What `--watch` says of a run beside the one before it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from trnlab.cases.result import ESTIMATED_LATENCY, Result
from trnlab.gate import blame
from trnlab.report.console_findings import some_of
from trnlab.report.console_table import shown_status
from trnlab.report.summary import FAILING, microseconds

_MOST_CASES = 20
_ERROR = "max_abs_err"


class Rerun(NamedTuple):
    before: Result | None
    estimated: Result | None
    """The last of the case's earlier results that has an estimate."""
    now: Result


def since_last_run(runs: Sequence[Rerun], kept: Sequence[Result], gone: Sequence[Result]) -> Iterator[str]:
    """`kept` are the results that the edit cannot have changed, and `gone` those whose case no longer exists."""
    yield f"Since the last run ({len(runs):,} of {len(runs) + len(kept):,} affected):"
    moved = [(run, texts) for run in runs if (texts := list(_differences(run)))]
    for run, texts in moved[:_MOST_CASES]:
        yield f"  {_name(run.now)}: {'; '.join(texts)}"
        if old := _former_estimate(run):
            slower = run.now.metrics[ESTIMATED_LATENCY] > old.metrics[ESTIMATED_LATENCY]
            yield from (f"    {line}" for line in blame.explain(old.profile, run.now.profile, slower=slower))
    if len(moved) > _MOST_CASES:
        yield f"  ... and {len(moved) - _MOST_CASES:,} more changed"
    if len(runs) > len(moved):
        yield f"  {len(runs) - len(moved):,} ran again with the same status, error and estimate"
    if gone:
        yield f"  no longer in the suite: {some_of(list(dict.fromkeys(result.case for result in gone)))}"
    if failing := [_name(result) for result in kept if result.status in FAILING]:
        yield f"  not affected, and still failing: {some_of(failing)}"


def _differences(run: Rerun) -> Iterator[str]:
    before, now = run.before, run.now
    if before is None:
        yield "new"
        return
    if shown_status(before) != shown_status(now):
        yield f"{shown_status(before)} -> {shown_status(now)}"
    if estimated := _former_estimate(run):
        old, new = (result.metrics[ESTIMATED_LATENCY] for result in (estimated, now))
        yield f"estimate {microseconds(old)} -> {microseconds(new)} µs ({new / old - 1:+.1%})"
    errors = [f"{result.metrics[_ERROR]:.3g}" for result in (before, now) if _ERROR in result.metrics]
    if len(set(errors)) > 1:
        yield f"max error {' -> '.join(errors)}"
    had, has = ({finding.rule or finding.kind for finding in result.findings} for result in (before, now))
    for word, rules in (("new finding", has - had), ("no more", had - has)):
        if rules:
            yield f"{word}: {', '.join(sorted(rules))}"


def _former_estimate(run: Rerun) -> Result | None:
    """If the estimate has moved."""
    now = run.now.metrics.get(ESTIMATED_LATENCY)
    return run.estimated if run.estimated and now not in (None, run.estimated.metrics[ESTIMATED_LATENCY]) else None


def _name(result: Result) -> str:
    return f"{result.case} at LNC {result.lnc}"
