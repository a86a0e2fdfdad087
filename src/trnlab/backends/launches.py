"""Adding up a case's simulated launches into one result."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trnlab.backends.source_digest import code_hash
from trnlab.cases.result import ESTIMATED_LATENCY, Result
from trnlab.timing import Estimate, LineCost
from trnlab.trace import Finding

if TYPE_CHECKING:
    from trnlab.sim import Launch


class Tally:
    """Keeps the figures of each launch, and lets go of its arrays and instructions."""

    def __init__(self, lnc: int, timed: bool) -> None:
        self._lnc, self._timed = lnc, timed
        self._caveats: dict[str, None] = {}
        self._kernels: list[Any] = []
        self._counts = dict.fromkeys(("instructions", "peak_sbuf_bytes", "peak_psum_bytes"), 0)
        self._findings: dict[Finding, None] = {}
        self._estimates: list[Estimate] = []
        self.names: list[str] = []

    def add(self, launch: Launch) -> None:
        self.names.append(launch.name)
        self._kernels.append(launch.kernel)
        self._findings |= dict.fromkeys(launch.findings)
        self._counts["instructions"] += launch.instruction_count
        for peak in ("peak_sbuf_bytes", "peak_psum_bytes"):
            self._counts[peak] = max(self._counts[peak], getattr(launch, peak))
        if launch.lnc != self._lnc:
            self._caveats[f"{launch.name}[{launch.lnc}] ran as its brackets say, not at LNC {self._lnc}"] = None
        if self._timed and not self.errors and launch.estimate is not None:
            self._estimates.append(launch.estimate)
            self._caveats |= dict.fromkeys(launch.estimate.caveats)

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self._findings if finding.severity == "error"]

    def fill(self, result: Result) -> None:
        result.findings += self._findings
        result.metrics |= {"launches": len(self.names), **self._counts}
        result.code_hash = code_hash(self._kernels)
        if self._estimates and not self.errors:
            result.metrics |= estimate_metrics(self._estimates)
            result.details["bottleneck"] = _bottleneck(self._estimates)
            result.profile = _merged_lines(self._estimates)
        if self._caveats:
            result.details["caveats"] = "; ".join(self._caveats)

    def write_timeline(self, workdir: Path) -> dict[str, Path]:
        if not self._estimates:
            return {}
        from trnlab.timing import perfetto, picture

        perfetto.write_perfetto(self._estimates, workdir / "timeline.json")
        picture.write_png(self._estimates, workdir / "timeline.png")
        return {name: workdir / name for name in ("timeline.json", "timeline.png")}


def estimate_metrics(estimates: list[Estimate]) -> dict[str, float]:
    """Launches run one after another, so times add up and shares are weighted by time."""
    total = sum(estimate.latency_us for estimate in estimates)
    metrics = {
        ESTIMATED_LATENCY: total,
        "estimated_launch_us": sum(estimate.launch_us for estimate in estimates),
        "roofline_us": sum(estimate.roofline_us for estimate in estimates),
        "hbm_bytes": sum(estimate.hbm_bytes for estimate in estimates),
        "flops": sum(estimate.flops for estimate in estimates),
    }
    for estimate in estimates:
        for engine, share in estimate.busy.items():
            name = f"busy_{engine.lower()}"
            metrics[name] = metrics.get(name, 0.0) + share * (estimate.latency_us / total)
    return metrics


def _bottleneck(estimates: list[Estimate]) -> str:
    bound: Counter[str] = Counter()
    for estimate in estimates:
        bound.update({estimate.bottleneck: estimate.latency_us})
    return bound.most_common(1)[0][0]


def _merged_lines(estimates: list[Estimate]) -> list[LineCost]:
    merged: dict[tuple[str, int, str, str], LineCost] = {}
    for line in (line for estimate in estimates for line in estimate.lines):
        key = line.file, line.line, line.op, line.engine
        if seen := merged.get(key):
            totals = {name: getattr(seen, name) + getattr(line, name) for name in ("count", "busy_us", "bytes")}
            line = replace(seen, **totals)
        merged[key] = line
    return list(merged.values())
