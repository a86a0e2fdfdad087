"""The figures that the report's script draws, kept small enough for thousands of cases."""

from __future__ import annotations

import json
import math
from typing import Any

from pydantic import JsonValue

from trnlab.cases.result import Result, Status, Verdict
from trnlab.gate import Sweep
from trnlab.gate.history import ERROR
from trnlab.gate.rules import label
from trnlab.report.summary import OUTCOMES, Summary, change, latency, outcome, printable, slowest_kernels
from trnlab.timing import cost_table
from trnlab.trace import TARGETS

MAX_MESSAGE = 4000
MAX_FINDINGS = 10
MAX_LINES = 5
HISTORY = 100
MAX_POINTS = 150_000
"""Over all histories. In a large sweep, those of unchanged cases are shortened to fit."""


class PageData:
    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._sweeps: dict[Sweep, int] = {}
        self._short_history = min(HISTORY, max(10, MAX_POINTS // max(1, len(summary.results))))

    def build(self) -> dict[str, Any]:
        cases = [self._case(result) for results in self._summary.by_outcome.values() for result in results]
        sweeps = [{"run": sweep.run_id, "commit": sweep.commit[:8], "time": sweep.time} for sweep in self._sweeps]
        return {"outcomes": OUTCOMES, "cases": cases, "sweeps": sweeps, "roofs": self._roofs()}

    def _roofs(self) -> list[dict[str, float]]:
        """The peak rates per microsecond at each LNC. An instance type starts with its chip's name."""
        setups = sorted({(result.machine.partition(".")[0], result.lnc) for result in self._summary.results})
        rates = [(lnc, *cost_table(name).chip.peak_rates(lnc)) for name, lnc in setups if name in TARGETS]
        return [{"lnc": lnc, "bytes": bandwidth, "flops": flops} for lnc, bandwidth, flops in rates]

    def _case(self, result: Result) -> dict[str, Any]:
        time = latency(result)
        profile = sorted(result.profile, key=lambda line: -line.busy_us)[:MAX_LINES]
        case = {
            "id": printable(result.case),
            "lnc": result.lnc,
            "outcome": outcome(result),
            "message": printable(result.message, MAX_MESSAGE),
            "findings": [printable(str(finding), MAX_MESSAGE) for finding in result.findings[:MAX_FINDINGS]],
            "params": {printable(name): _size(value) or json.dumps(value) for name, value in result.params.items()},
            "clock": time and time.label,
            "latency": time and _short(time.value_us),
            "change": next((change(v) for v in result.verdicts if time and v.metric == time.metric), None),
            "error": _short(result.metrics.get(ERROR)),
            "bottleneck": result.details.get("bottleneck"),
            "flops": _short(result.metrics.get("flops")),
            "bytes": _short(result.metrics.get("hbm_bytes")),
            "bound": _short(result.metrics.get("roofline_us")),
            "lines": [
                [f"{line.file.rpartition('/')[2]}:{line.line}", line.op, line.count, _short(line.busy_us)]
                for line in profile
            ],
            "kernels": [[printable(name), each.launches, _short(each.us)] for name, each in slowest_kernels(result)],
            "verdicts": [self._verdict(result, verdict) for verdict in result.verdicts],
        }
        return {name: value for name, value in case.items() if value not in (None, "", [], {})}

    def _verdict(self, result: Result, verdict: Verdict) -> dict[str, Any]:
        shown = {
            "label": label(result, verdict.metric),
            "outcome": verdict.outcome,
            "message": printable(verdict.message, MAX_MESSAGE),
        }
        moved = verdict.outcome != "unchanged"
        if verdict.baseline is None or (verdict.metric == ERROR and not moved):
            return shown
        return shown | {"plot": self._plot(result, verdict, HISTORY if moved else self._short_history)}

    def _plot(self, result: Result, verdict: Verdict, length: int) -> dict[str, Any]:
        gate = self._summary.gate
        readings = gate.history(result, verdict.metric)[-length:] if gate else []
        values = [*(reading.value for reading in readings), verdict.value]
        compared = set(verdict.compared_with)
        return {
            "unit": "" if verdict.metric == ERROR else "µs",
            "sweeps": [self._sweeps.setdefault(reading.sweep, len(self._sweeps)) for reading in readings],
            "values": [_short(value) for value in values],
            "flagged": [index for index, reading in enumerate(readings) if reading.point.status == Status.REGRESSED],
            "compared": [index for index, reading in enumerate(readings) if reading.sweep.run_id in compared],
            "baseline": _short(verdict.baseline),
            "noise": _short(verdict.noise_pct),
            "limit": _short(verdict.detectable_pct),
        }


def _short(value: float | None) -> float | None:
    return float(f"{value:.5g}") if value is not None and math.isfinite(value) else None


def _size(value: JsonValue) -> float | None:
    """A parameter as a size: a positive number, or a shape's count of elements."""
    parts = value if isinstance(value, list) else [value]
    sizes = [part for part in parts if isinstance(part, int | float) and not isinstance(part, bool) and 0 < part < 1e30]
    return math.prod(sizes) if sizes and len(sizes) == len(parts) <= 8 else None
