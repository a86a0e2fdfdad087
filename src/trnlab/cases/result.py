"""What running a case produced, and what the gate made of it. This is the stored format."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, JsonValue

from trnlab.timing import LineCost
from trnlab.trace import Finding, Frame

FORMAT = 1

ESTIMATED_LATENCY = "estimated_latency_us"
DEVICE_LATENCY = "device_latency"
HOST_LATENCY = "host_latency"


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    REGRESSED = "regressed"
    ERROR = "error"
    SKIPPED = "skipped"


class Series(NamedTuple):
    """Results may be compared only when all of these are equal."""

    case: str
    backend: str
    machine: str
    lnc: int
    method: str


Outcome = Literal["regressed", "improved", "unchanged", "accepted", "new", "no-baseline"]


class Verdict(BaseModel):
    """One metric of one result, held against its baseline."""

    metric: str
    outcome: Outcome
    value: float
    baseline: float | None = None
    change_pct: float | None = None
    noise_pct: float | None = None
    detectable_pct: float | None = None
    """The smallest worsening that would have been flagged."""
    compared_with: list[str] = []
    """The sweep runs that made up the baseline."""
    baseline_commit: str | None = None
    """The newest commit among them."""
    since_commit: str | None = None
    """The first commit at which a regression was seen."""
    accepted_in: str | None = None
    """The sweep run whose acceptance excuses this value."""
    message: str = ""
    causes: list[str] = []
    """The source lines, versions and flags that changed, most important first."""
    blamed: tuple[Frame, ...] = ()
    """The call stack of the line that slowed down most, outermost first."""


class Result(BaseModel):
    """One case at one LNC on one backend."""

    model_config = ConfigDict(ser_json_inf_nan="strings")

    format: int = FORMAT
    run_id: str = ""
    """The MLflow run of the whole sweep."""
    suite: str
    case: str
    params: dict[str, JsonValue]
    lnc: int
    backend: str
    machine: str = ""
    """The simulated target, or the instance type or torch device that was measured."""
    method: str = ""
    """How the time was obtained; for an estimate, this includes the model's version."""
    status: Status
    message: str = ""
    findings: list[Finding] = []
    metrics: dict[str, float] = {}
    samples: dict[str, list[float]] = {}
    """Every timed run in microseconds, by clock: `device_latency` or `host_latency`."""
    profile: list[LineCost] = []
    """Estimated time by source line."""
    details: dict[str, str] = {}
    """Facts that are not numbers, such as the bottleneck or the model's name."""
    toolchain: dict[str, str] = {}
    """Versions and flags that this result depends on, beyond those of the whole sweep."""
    code_hash: str = ""
    """A digest of the launched kernels' source, so that an acceptance can follow the code."""
    artifacts: dict[str, Path] = {}
    """Local files to log with the case, by their name in the run."""
    verdicts: list[Verdict] = []

    @property
    def series(self) -> Series:
        return Series(self.case, self.backend, self.machine, self.lnc, self.method)
