"""Earlier sweeps, as the gate sees them."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic import JsonValue

from trnlab.cases.result import DEVICE_LATENCY, ESTIMATED_LATENCY, HOST_LATENCY, Result, Series, Status, Verdict
from trnlab.gate.latency import typical
from trnlab.gate.lineage import Code

ERROR = "max_abs_err"
MEASURED = (DEVICE_LATENCY, HOST_LATENCY)


class Point(NamedTuple):
    """The little that the gate needs of every earlier result. It holds only JSON values."""

    status: str
    values: Mapping[str, float]
    """One figure per gated metric."""
    code_hash: str
    toolchain: Mapping[str, str]
    flagged: Sequence[str]
    """The metrics that regressed, or for which an acceptance set a new level."""
    accepted_in: str | None
    """The sweep whose acceptance excused them."""
    model_version: str
    trace_digest: str
    inputs: str
    kernels: Sequence[str]
    params: Mapping[str, JsonValue]
    formerly: Sequence[str]
    acceptances: Sequence[str]
    tolerances: Mapping[str, float]
    output_elements: int

    @classmethod
    def of(cls, result: Result) -> Point:
        gated = (ESTIMATED_LATENCY, ERROR) if result.model_version else (ERROR,)
        values = {name: result.metrics[name] for name in gated if name in result.metrics}
        values = {clock: typical(result.samples[clock]) for clock in MEASURED if result.samples.get(clock)} | values
        return cls(
            status=result.status.value,
            values={name: value for name, value in values.items() if _comparable(name, value)},
            code_hash=result.code_hash,
            toolchain=result.toolchain,
            flagged=[
                v.metric for v in result.verdicts if v.outcome == "regressed" or (v.accepted_in and not v.open_pct)
            ],
            accepted_in=next((v.accepted_in for v in result.verdicts if v.accepted_in), None),
            model_version=result.model_version,
            trace_digest=_digest(result.traces, result.trace_weights),
            inputs=result.inputs,
            kernels=result.kernels,
            params=result.params,
            formerly=result.formerly,
            acceptances=result.acceptances,
            tolerances=result.tolerances,
            output_elements=result.output_elements if result.inputs else 0,
        )


def _digest(traces: Sequence[str], weights: Sequence[float]) -> str:
    return hashlib.sha256(f"{traces}{weights}".encode()).hexdigest()[:16] if traces else ""


def _comparable(metric: str, value: float) -> bool:
    return 0 < value < float("inf") or (metric == ERROR and value == 0)


@dataclass(frozen=True)
class Acceptance:
    """Who accepted a regression, why and when."""

    by: str
    reason: str
    time: float = 0.0
    file: str = ""
    """The record in the repository, if it is known from one."""

    @classmethod
    def of(cls, verdict: Verdict) -> Acceptance:
        """The one that excused it. Format 1 named it only in the message."""
        file = where if (where := verdict.accepted_in or "").endswith(".toml") else ""
        return cls(verdict.accepted_by or "someone", verdict.accepted_reason or verdict.message, file=file)


@dataclass(frozen=True, eq=False)
class Sweep:
    """One run of many cases."""

    run_id: str
    time: float
    commit: str = ""
    branch: str = ""
    dirty: bool = False
    commit_time: float = 0.0
    author_time: float = 0.0
    code: Code | None = None
    """None if it was not recorded."""
    backend: str = ""
    number: int = 0
    user: str = ""
    folder: str = ""
    """A digest of the checkout's place."""
    discarded: bool = False
    """Whether a clone has noted that no branch leads to the commit any more."""
    related: bool = True
    """False if it may come from another repository. Then only its acceptances count."""
    seed: int = 0
    complete: bool = True
    full: bool = False
    """Whether the large shapes were on."""
    filtered: bool = False
    """Whether `-k` chose among the cases."""
    all_suites: bool = False
    """Whether the suites were the configured ones, and not chosen with `--suite`."""
    chose_baseline: bool = False
    """Whether it was judged against `--baseline`."""
    suites: Mapping[str, str] = field(default_factory=dict)
    """The file or module of each suite, by name. Empty if they were not recorded."""
    selection: str = ""
    """Equal for sweeps that chose their cases alike."""
    versions: Mapping[str, str] = field(default_factory=dict)
    points: Mapping[Series, Point] = field(default_factory=dict)
    acceptances: Mapping[Series, Acceptance] = field(default_factory=dict)
    """Those that set a new level."""
    notes: Mapping[Series, Sequence[Acceptance]] = field(default_factory=dict)
    """All that the store has, also repeated ones and those that were copied from the repository."""
    load: Callable[[Series], Result | None] = lambda series: None
    """Fetches a whole result. It may be slow: the gate calls it only to explain a change."""
    file: Callable[[Series, str], bytes | None] = lambda series, name: None
    """Fetches one of a result's artifacts."""

    @classmethod
    def of(cls, results: Iterable[Result], **facts: Any) -> Sweep:
        """A sweep whose results are at hand."""
        by_series = {result.series: result for result in results}
        points = {series: Point.of(result) for series, result in by_series.items()}
        return cls(points=points, load=by_series.get, **facts)

    @property
    def ran_edits(self) -> bool:
        """Whether uncommitted changes may have had a part in its results: it read one, or its reads are unknown."""
        return self.dirty and (self.code is None or bool(self.code.uncommitted))

    def reading(self, names: Sequence[Series], metric: str) -> Reading | None:
        """`names` are the case's series under its id, then under its former ids."""
        for series in names:
            if point := self.points.get(series):
                return Reading(self, series, metric, point, point.values[metric]) if metric in point.values else None
        return None


class Draw(NamedTuple):
    """What decides a case's random inputs."""

    digest: str
    """Of the case's id."""
    seed: int


class Reading(NamedTuple):
    """One metric of one earlier result."""

    sweep: Sweep
    series: Series
    metric: str
    point: Point
    value: float

    @property
    def draw(self) -> Draw:
        return Draw(self.series.digest, self.sweep.seed)

    @property
    def acceptance(self) -> Acceptance | None:
        """Set if this result regressed, and was accepted."""
        return self.sweep.acceptances.get(self.series) if self.point.status == Status.REGRESSED else None

    @property
    def accepted_in(self) -> str | None:
        """The run whose acceptance lets this value be worse than those before it."""
        if self.metric not in self.point.flagged:
            return None
        if self.point.status == Status.REGRESSED:
            return self.sweep.run_id
        return self.point.accepted_in

    def load(self) -> Result | None:
        return self.sweep.load(self.series)

    def file(self, name: str) -> bytes | None:
        return self.sweep.file(self.series, name)


def latest_lowest(readings: Sequence[Reading]) -> Reading:
    """The reading with the lowest value, and of several such the newest."""
    return min(reversed(readings), key=lambda reading: reading.value)
