"""Adding up a case's simulated launches, or their stored traces, into one result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trnlab import sim, timing, trace
from trnlab.backends.source_digest import code_hash
from trnlab.cases.result import (
    ESTIMATED_HIGH,
    ESTIMATED_LATENCY,
    ESTIMATED_LOW,
    GUESS_METRICS,
    TRACES,
    WAITS_ON,
    KernelTime,
    Result,
)
from trnlab.timing import Costs, CostTable, Estimate, LineCost
from trnlab.timing.accounts import merge_lines, weighted
from trnlab.trace import Finding, Findings, Trace
from trnlab.trace.targets import find_target

if TYPE_CHECKING:
    from trnlab.sim import Launch

MAX_TRACE_BYTES = 16 << 20
"""For the distinct traces of one case, together."""
TOTALS = {
    ESTIMATED_LATENCY: "latency_us",
    ESTIMATED_LOW: "low_us",
    ESTIMATED_HIGH: "high_us",
    "estimated_launch_us": "launch_us",
    **{name: name for name in ("roofline_us", "hbm_bytes", "flops")},
}


def estimate_version(target: str, costs: Costs = None) -> str:
    """The timing model's version. How the simulator lowers calls to instructions is a part of it once that changes."""
    lowering = f"+lowering{sim.LOWERING_REVISION}" if sim.LOWERING_REVISION > 1 else ""
    return timing.model_version(target, costs) + lowering


def estimate_of(launch: Launch, costs: Costs) -> Estimate | None:
    """None if the kernel could not finish."""
    return launch.estimate if costs is None or launch.exception else timing.estimate(launch.trace, costs)


def trace_artifact(digest: str) -> str:
    return f"{TRACES}/{digest}.trace"


def add_kernel_time(times: dict[str, KernelTime], name: str, us: float, launches: float = 1) -> None:
    before = times.get(name, KernelTime(launches=0, us=0))
    times[name] = KernelTime(launches=before.launches + launches, us=before.us + us)


def mostly(times: Iterable[tuple[str, float]]) -> str:
    """The name with the most time."""
    totals: Counter[str] = Counter()
    for name, us in times:
        totals.update({name: us})
    return totals.most_common(1)[0][0]


def price_traces(traces: Iterable[Trace], costs: Costs = None, weights: Iterable[float] = ()) -> Pricing:
    """All that the timing model says of a case, from the traces of its launches in order. Nothing is simulated."""
    priced: dict[Trace, Estimate] = {}
    pricing = Pricing()
    for each, weight in zip(traces, chain(weights, repeat(1)), strict=False):
        if each not in priced:
            priced[each] = timing.estimate(each, costs)
        pricing.add(each.name, priced[each], weight)
    return pricing


def costs_for(target: str, costs: CostTable | None) -> CostTable | None:
    """A store may hold results of other chips than the user's table is for."""
    return costs if costs and costs.target == find_target(target).name else None


def price_stored(result: Result, read: Callable[[str], bytes | None], costs: CostTable | None = None) -> Pricing | None:
    traces = stored_traces(result, read)
    return price_traces(traces, costs_for(traces[0].target.name, costs), result.trace_weights) if traces else None


def stored_traces(result: Result, read: Callable[[str], bytes | None]) -> list[Trace]:
    """Nothing if a trace is pruned or damaged, or if the simulator would now give the kernel other instructions.

    `read` fetches one of the result's artifacts.
    """
    traces = {}
    for digest in dict.fromkeys(result.traces):
        try:
            traces[digest] = trace.from_bytes(read(trace_artifact(digest)) or b"")
        except trace.TraceError:
            return []
    is_current = all(each.lowering == sim.LOWERING_REVISION for each in traces.values())
    return [traces[digest] for digest in result.traces] if is_current else []


class Pricing:
    """The estimates of launches that run one after another."""

    def __init__(self) -> None:
        self.estimates: list[Estimate] = []
        self._weights: list[float] = []
        self._by_kernel: dict[str, KernelTime] = {}

    def add(self, kernel: str, estimate: Estimate, weight: float = 1) -> None:
        self.estimates.append(estimate)
        self._weights.append(weight)
        add_kernel_time(self._by_kernel, kernel, weight * estimate.latency_us, weight)

    @property
    def _weighted(self) -> list[tuple[Estimate, float]]:
        return list(zip(self.estimates, self._weights, strict=True))

    @property
    def metrics(self) -> dict[str, float]:
        """Times add up, and shares are weighted by time."""
        metrics = {
            name: sum(weight * getattr(estimate, field) for estimate, weight in self._weighted)
            for name, field in TOTALS.items()
        }
        for estimate, weight in self._weighted:
            for engine, share in estimate.busy.items():
                name, part = f"busy_{engine.lower()}", weight * estimate.latency_us / metrics[ESTIMATED_LATENCY]
                metrics[name] = metrics.get(name, 0.0) + share * part
            for guess, us in estimate.guesses.items():
                metrics[GUESS_METRICS[guess]] = metrics.get(GUESS_METRICS[guess], 0.0) + weight * us
        return metrics

    @property
    def bottleneck(self) -> str:
        return mostly((estimate.bottleneck, weight * estimate.latency_us) for estimate, weight in self._weighted)

    @property
    def waits_on(self) -> str:
        return mostly((estimate.waits_on, weight * estimate.latency_us) for estimate, weight in self._weighted)

    @property
    def profile(self) -> list[LineCost]:
        return merge_lines(weighted(line, weight) for estimate, weight in self._weighted for line in estimate.lines)

    def fill(self, result: Result) -> None:
        """Put the metrics, the bottleneck and the profile into a result, in place of any that it has."""
        if self.estimates:
            kept = {name: value for name, value in result.metrics.items() if name not in GUESS_METRICS.values()}
            result.metrics = kept | self.metrics
            result.details["bottleneck"] = self.bottleneck
            result.details.pop(WAITS_ON, None)
            if waits_on := self.waits_on:
                result.details[WAITS_ON] = waits_on
            result.profile, result.by_kernel = self.profile, self._by_kernel

    def write_timeline(self, workdir: Path) -> dict[str, Path]:
        if not self.estimates:
            return {}
        from trnlab.timing import perfetto, picture

        perfetto.write_perfetto(self.estimates, workdir / "timeline.json")
        picture.write_png(self.estimates, workdir / "timeline.png")
        return {name: workdir / name for name in ("timeline.json", "timeline.png")}


class KeptTraces:
    """The traces of one case's launches, to be stored with its result."""

    def __init__(self) -> None:
        self._traces: dict[str, bytes] = {}
        self._order: list[str] = []
        self._room = MAX_TRACE_BYTES

    @property
    def is_full(self) -> bool:
        return self._room < 0

    def add(self, data: bytes) -> str:
        self._order.append(digest := trace.digest(data)[:16])
        self._room -= 0 if digest in self._traces else len(data)
        self._traces[digest] = data
        return digest

    def write(self, result: Result, workdir: Path) -> None:
        """All or none, since a part could not be priced again."""
        if self.is_full:
            result.details["not_stored"] = f"the traces are not stored: they take over {MAX_TRACE_BYTES >> 20} MiB"
            return
        result.traces = self._order
        for digest, data in self._traces.items():
            path = result.artifacts[trace_artifact(digest)] = workdir / trace_artifact(digest)
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(data)


class Tally:
    """Keeps the figures of each launch, and lets go of its arrays and instructions."""

    def __init__(self, lnc: int, timed: bool, costs: Costs = None) -> None:
        self._lnc, self._timed, self._costs = lnc, timed, costs
        self._caveats: dict[str, None] = {}
        self._kernels: list[Any] = []
        self._counts = dict.fromkeys(("instructions", "peak_sbuf_bytes", "peak_psum_bytes"), 0)
        self._findings = Findings()
        self._pricing = Pricing()
        self.traces = KeptTraces()
        self._estimates: dict[str, Estimate | None] = {}
        """By the digest of the trace: a model's layers make the same few launches again and again."""
        self.names: list[str] = []
        self.has_values = True

    def add(self, launch: Launch) -> None:
        self.names.append(launch.name)
        self.has_values &= launch.trace.has_values
        self._kernels.append(launch.kernel)
        self._findings.extend(launch.findings)
        self._counts["instructions"] += launch.instruction_count
        for peak in ("peak_sbuf_bytes", "peak_psum_bytes"):
            self._counts[peak] = max(self._counts[peak], getattr(launch, peak))
        if launch.lnc != self._lnc:
            self._caveats[f"{launch.name}[{launch.lnc}] ran as its launch grid says, not at LNC {self._lnc}"] = None
        digest = self.traces.add(launch.trace.to_bytes(Path.cwd())) if self._timed and not self.traces.is_full else None
        if self._timed and not self.errors and (estimate := self._estimate(launch, digest)) is not None:
            self._pricing.add(launch.name, estimate)
            self._caveats |= dict.fromkeys(estimate.caveats)

    def _estimate(self, launch: Launch, digest: str | None) -> Estimate | None:
        if digest is None:
            return estimate_of(launch, self._costs)
        if digest not in self._estimates:
            self._estimates[digest] = estimate_of(launch, self._costs)
        return self._estimates[digest]

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self._findings if finding.severity == "error"]

    def fill(self, result: Result) -> None:
        result.findings += self._findings
        result.metrics |= {"launches": len(self.names), **self._counts}
        result.code_hash = code_hash(self._kernels)
        if not self.errors:
            self._pricing.fill(result)
        if self._caveats:
            result.details["caveats"] = "; ".join(self._caveats)

    def write_timeline(self, workdir: Path) -> dict[str, Path]:
        return self._pricing.write_timeline(workdir)
