"""The figures that the report's script draws, kept small enough for thousands of cases.

A figure that is printed travels as its text, beside a number to sort and draw by, so that it is rounded only once.
"""

from __future__ import annotations

import heapq
import json
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pydantic import JsonValue

from trnlab.backends.launches import costs_for
from trnlab.cases.result import (
    DEVICE_LATENCY,
    ESTIMATED_LATENCY,
    HOST_LATENCY,
    MODEL_ESTIMATE,
    WAITS_ON,
    Result,
    Verdict,
)
from trnlab.gate.blame import ENGINE_NAMES
from trnlab.gate.history import ERROR
from trnlab.gate.rules import label
from trnlab.report.budgets import against_budget, estimate_range
from trnlab.report.console_findings import shorten
from trnlab.report.histories import Histories, short
from trnlab.report.summary import (
    OUTCOMES,
    Summary,
    change,
    latency,
    microseconds,
    outcome,
    printable,
    slowest_kernels,
)
from trnlab.timing import LineCost, cost_table
from trnlab.trace import TARGETS

MAX_MESSAGE = 4000
MAX_FINDINGS = 10
MAX_LINES = 5
HISTORY = 100
MAX_POINTS = 50_000
"""Over all histories. In a large sweep, those of unchanged cases are shortened to fit."""
_ESTIMATES = (ESTIMATED_LATENCY, MODEL_ESTIMATE)
"""A device result has its estimate under the second name."""
_MEASUREMENTS = {f"{DEVICE_LATENCY}_p50_us": "device latency p50", "profile_total_us": "device profile's total"}

Figure = tuple[float | None, str]


class PageData:
    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._histories = Histories(summary.sweep)
        self._texts: dict[str, int] = {}
        self._rows: dict[str, int] = {}
        self._short_history = min(HISTORY, max(10, MAX_POINTS // max(1, len(summary.results))))

    def build(self) -> dict[str, Any]:
        cases = [self._case(result) for results in self._summary.by_outcome.values() for result in results]
        return {
            "outcomes": list(OUTCOMES.items()),
            "cases": cases,
            "texts": list(self._texts),
            "sweeps": self._histories.sweeps,
            "roofs": self._roofs(),
        }

    def _text(self, text: str) -> int:
        """Many cases share a warning or a caveat."""
        return self._texts.setdefault(printable(shorten(text), MAX_MESSAGE), len(self._texts))

    def _roofs(self) -> list[dict[str, Any]]:
        """The peak rates per microsecond at each LNC. An instance type starts with its chip's name."""
        setups = sorted({(result.machine.partition(".")[0], result.lnc) for result in self._summary.results})
        chips = {
            name: cost_table(name, costs_for(name, self._summary.costs)).chip for name, _ in setups if name in TARGETS
        }
        rates = [(name, lnc, *chips[name].peak_rates(lnc)) for name, lnc in setups if name in chips]
        return [dict(zip(("chip", "lnc", "bytes", "flops"), rate, strict=True)) for rate in rates]

    def _case(self, result: Result) -> dict[str, Any]:
        time, metrics, budget = latency(result), result.metrics, against_budget(result)
        verdict = next((each for each in result.verdicts if time and each.metric == time.metric), None)
        profile, measured = map(_busiest, (result.profile, result.measured_profile))
        case = {
            "id": result.case,
            "row": self._rows.setdefault(result.series.digest, len(self._rows)),
            "lnc": result.lnc,
            "outcome": outcome(result),
            "notes": [self._text(text) for text in _notes(result)],
            "warnings": sum(finding.severity == "warning" for finding in result.findings) or None,
            "params": [_parameter(name, value) for name, value in result.params.items()],
            "clock": time and time.label + " p25" * (time.metric != ESTIMATED_LATENCY),
            "latency": time and _figure(time.value_us, microseconds),
            "change": (short(verdict.change_pct), change(verdict)) if verdict and change(verdict) else None,
            "error": _figure(metrics.get(ERROR), "{:.3g}".format),
            "budget": _figure(metrics.get("budget_us"), microseconds),
            "range": budget and budget.range,
            "standing": budget and budget.standing,
            "facts": list(_facts(result)),
            "against": _estimate_and_measurement(result),
            "flops": short(metrics.get("flops")),
            "bytes": short(metrics.get("hbm_bytes")),
            "bound": short(metrics.get("roofline_us")),
            "lines": [_line(line) for line in profile],
            "measured": list(map(_line, measured)),
            "kernels": [[name, each.launches, microseconds(each.us)] for name, each in slowest_kernels(result)],
            "histories": list(filter(None, (self._history(result, each) for each in result.verdicts))),
        }
        return {name: value for name, value in case.items() if value not in (None, "", [], {})}

    def _history(self, result: Result, verdict: Verdict) -> dict[str, Any] | None:
        moved, gate = verdict.outcome != "unchanged", self._summary.gate
        if verdict.baseline is None or (verdict.metric == ERROR and not moved):
            return None
        readings = gate.history(result, verdict.metric)[-(HISTORY if moved else self._short_history) :] if gate else []
        plot = self._histories.plot(readings, verdict)
        return {"label": label(result, verdict.metric), "outcome": verdict.outcome, **plot}


def _figure(value: float | None, form: Callable[[float], str]) -> Figure | None:
    return None if value is None else (value if math.isfinite(value) else None, form(value))


def _busiest(lines: Sequence[LineCost]) -> list[LineCost]:
    return heapq.nlargest(MAX_LINES, lines, key=lambda line: line.busy_us)


def _line(line: LineCost) -> tuple[str, int, str]:
    place = f"{line.file.rpartition('/')[2]}:{line.line}" if line.file else "(no line)"
    return f"{place} {line.op}, {ENGINE_NAMES.get(line.engine, line.engine)}", line.count, microseconds(line.busy_us)


def _notes(result: Result) -> list[str]:
    verdicts = (verdict.message for verdict in result.verdicts if verdict.outcome != "regressed")
    findings = (text for finding in result.findings[:MAX_FINDINGS] if (text := str(finding)) not in result.message)
    return list(dict.fromkeys(filter(None, [result.message, *verdicts, *findings, result.details.get("caveats")])))


def _estimate(result: Result) -> float | None:
    return next((result.metrics[name] for name in _ESTIMATES if name in result.metrics), None)


def _facts(result: Result) -> Iterator[tuple[str, str]]:
    """Each time under the name of its clock, and what bounds the estimate."""
    metrics = result.metrics
    if (estimate := _estimate(result)) is not None:
        yield "estimated latency", f"{microseconds(estimate)} µs"
    if span := estimate_range(result):
        yield "the estimate's range", f"{span} µs"
    for clock in (DEVICE_LATENCY, HOST_LATENCY):
        if (median := metrics.get(f"{clock}_p50_us")) is not None:
            yield f"{label(result, clock)} p50", f"{microseconds(median)} µs"
    if "budget_us" in metrics:
        yield "budget", f"{microseconds(metrics['budget_us'])} µs"
    if waits_on := result.details.get(WAITS_ON):
        yield "latency-bound on", waits_on
    elif bottleneck := result.details.get("bottleneck"):
        busy = metrics.get(f"busy_{bottleneck}")
        yield "bound by", ENGINE_NAMES.get(bottleneck, bottleneck) + ("" if busy is None else f", {busy:.0%} busy")


def _estimate_and_measurement(result: Result) -> dict[str, Any] | None:
    """Only a device's own clock is held against the estimate: not the host's, and not a framework's formula."""
    estimate, name = _estimate(result), next((name for name in _MEASUREMENTS if name in result.metrics), None)
    if estimate is None or name is None or result.times_formula:
        return None
    measured = result.metrics[name]
    if not (0 < estimate < math.inf and 0 < measured < math.inf):
        return None
    return {
        "clock": _MEASUREMENTS[name],
        "measured": _figure(measured, microseconds),
        "estimated": _figure(estimate, microseconds),
        "error": _figure(100 * (estimate / measured - 1), "{:+,.1f}%".format),
    }


def _parameter(name: str, value: JsonValue) -> list[Any]:
    """Its name and its size, and its text unless that is the size."""
    size, text = _size(value), value if isinstance(value, str) else json.dumps(value)
    return [name, size] if text == str(size) else [name, size, text]


def _size(value: JsonValue) -> float | None:
    """A parameter as a size: a positive number, or a shape's count of elements."""
    parts = value if isinstance(value, list) else [value]
    sizes = [part for part in parts if isinstance(part, int | float) and not isinstance(part, bool) and 0 < part < 1e30]
    return math.prod(sizes) if sizes and len(sizes) == len(parts) <= 8 else None
