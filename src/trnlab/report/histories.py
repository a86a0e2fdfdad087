"""A case's history as data for a page."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from trnlab.cases.result import Status, Verdict
from trnlab.gate import Sweep
from trnlab.gate.history import ERROR, MEASURED, Reading
from trnlab.report.summary import microseconds

MAX_STEPS = 4


def place(sweep: Sweep | None) -> str:
    """The code that a sweep ran, in a few characters. A plus stands for uncommitted changes."""
    if sweep is None or not sweep.commit:
        return f"run {sweep.run_id[:6]}" if sweep else "this run"
    return sweep.commit[:8] + "+" * sweep.dirty


def short(value: float | None) -> float | None:
    """Enough to draw by. What is printed is rounded from the stored figure, never from this."""
    return float(f"{value:.5g}") if value is not None and math.isfinite(value) else None


class Histories:
    """They share one list of sweeps, whose first is the current one."""

    def __init__(self, current: Sweep | None) -> None:
        self._sweeps: dict[Sweep | None, int] = {current: 0}

    @property
    def sweeps(self) -> list[dict[str, Any]]:
        return [{"place": place(sweep), "time": sweep and round(sweep.time)} for sweep in self._sweeps]

    def plot(self, readings: Sequence[Reading], verdict: Verdict) -> dict[str, Any]:
        """The readings, and last the verdict's own value."""
        values = [*(reading.value for reading in readings), verdict.value]
        compared = set(verdict.compared_with)
        figure = "{:.3g}".format if verdict.metric == ERROR else lambda value: f"{microseconds(value)} µs"
        plot = {
            "unit": "" if verdict.metric == ERROR else "µs",
            "sweeps": [*(self._sweeps.setdefault(reading.sweep, len(self._sweeps)) for reading in readings), 0],
            "values": list(map(short, values)),
            "regressed": [index for index, reading in enumerate(readings) if _regressed(reading)],
            "compared": [index for index, reading in enumerate(readings) if reading.sweep.run_id in compared],
            "steps": _steps(values, readings, verdict)[-MAX_STEPS:],
            "now": figure(verdict.value),
            "baseline": [short(verdict.baseline), figure(verdict.baseline or 0.0)],
            "noise": _percent(verdict.noise_pct or None),
            "limit": _percent(verdict.detectable_pct),
        }
        return {name: value for name, value in plot.items() if value}


def _percent(value: float | None) -> tuple[float | None, str] | None:
    return None if value is None else (short(value), f"{value:,.1f}%")


def _regressed(reading: Reading) -> bool:
    return reading.point.status == Status.REGRESSED and reading.metric in reading.point.flagged


def _steps(values: Sequence[float], readings: Sequence[Reading], verdict: Verdict) -> list[tuple[int, str, str]]:
    """Where the figure moved by more than the gate's limit: the position, the change, and its acceptance."""
    limit = math.inf if verdict.detectable_pct is None else verdict.detectable_pct
    changes = {index: 100 * (new / old - 1) for index, (old, new) in enumerate(pairwise(values), 1) if old}
    starts = [index for index, change in changes.items() if abs(change) > max(limit, 1e-6)]
    if verdict.metric in MEASURED:  # two runs may differ that much by noise alone
        judged = [*(each.metric in each.point.flagged for each in readings), verdict.outcome != "unchanged"]
        starts = [index for index in starts if judged[index] or judged[index - 1]]
    notes = [*map(_acceptance, readings), f"accepted by {verdict.accepted_by}" * (verdict.outcome == "accepted")]
    return [
        (start, f"{changes[start]:+,.1f}%", max(notes[start:end], key=len) if changes[start] > 0 else "")
        for start, end in pairwise([*starts, len(values)])
    ]


def _acceptance(reading: Reading) -> str:
    if reading.acceptance and _regressed(reading):
        return f"accepted by {reading.acceptance.by}"
    return "accepted" if reading.point.status == Status.PASSED and reading.accepted_in else ""
