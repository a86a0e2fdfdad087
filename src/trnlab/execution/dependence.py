"""Digests that change with whatever a case depends on. This runs the user's code, so it belongs in a worker."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from functools import cache
from typing import Any

from trnlab.backends.source_digest import digest_of
from trnlab.cases import suite
from trnlab.execution import jobs
from trnlab.reach import Reach
from trnlab.trace.releases import Choice


def digests(source: str, nki: Choice, cases: Sequence[str]) -> dict[str, str]:
    """By id. Each covers the sweep's function and parameters, and the kernels, oracles and values that they reach."""
    if reason := jobs.import_suite(source, nki):
        return dict.fromkeys(cases, reason)
    rows, totals, of_function = suite.load(source), suite.load_totals(source), cache(_digest)

    def of_case(case: str) -> str:
        if case in totals:
            return " ".join(f"{part.weight} {part.case} {of_case(part.case)}" for part in totals[case])
        sweep, row = rows[case]
        return of_function(sweep.function) + _digest((row.values, row.strategies))

    with jobs.under_release(source, nki):
        return {case: of_case(case) for case in cases}


def _digest(value: Any) -> str:
    try:
        return digest_of(value, Reach(value))[:16]
    except Exception:  # the walk imports what functions import, and looks into the user's objects
        return uuid.uuid4().hex  # so the case always runs, and reports its own fault
