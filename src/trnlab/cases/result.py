"""What running a case produced, and what the gate made of it. This is the stored format."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, NonNegativeInt, PositiveInt, model_validator

from trnlab.cases.diagnosis import Diagnosis
from trnlab.cases.reads import Read
from trnlab.timing import LineCost
from trnlab.timing.results import GUESSES
from trnlab.trace import Finding, Frame

FORMAT = 1
"""Of a result's line. Adding a field does not change it."""

ESTIMATED_LATENCY = "estimated_latency_us"
MODEL_ESTIMATE = "model_estimate_us"
"""The estimate beside a measurement. It is not gated."""
ESTIMATED_LOW, ESTIMATED_HIGH = "estimated_latency_low_us", "estimated_latency_high_us"
"""The estimate's range."""
GUESS_METRICS = {guess: f"guess_{guess}_us" for guess in GUESSES}
"""The estimate's time that rests on each guess about the compiler. A result has only those that are not 0."""
DEVICE_LATENCY = "device_latency"
HOST_LATENCY = "host_latency"
SKIP = "skipped"
"""Stands for a metric in the verdict on a case that the baseline runs, and the change skips."""
NOT_COMPARED = "not compared"
"""Stands for a metric in the acceptance of a change that leaves nothing to compare with its base."""
ESTIMATE = "estimate"
ESTIMATE_ONLY = "estimate, no arithmetic"
"""The two methods of the simulator."""
NO_TURNS = "not_timed_in_turns"
"""The detail that says why a case could not be timed in turns with its baseline."""
TIMING_MODEL = "timing_model"
"""The detail that holds the version of the model behind a device result's estimates."""
WAITS_ON = "waits_on"
"""The detail that says on what, if the estimate is latency-bound."""
TRACES = "traces"
"""The folder of a result's artifacts that holds them."""


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    REGRESSED = "regressed"
    ERROR = "error"
    SKIPPED = "skipped"


def case_digest(case: str) -> str:
    return hashlib.sha256(case.encode(errors="backslashreplace")).hexdigest()[:16]


@dataclass(frozen=True)
class Series:
    """Results may be compared only within one of these."""

    case: str = field(compare=False)
    """The id as it is shown, in which a secret may be masked."""
    backend: str
    machine: str
    lnc: int
    method: str
    digest: str = ""
    """Of the true id, so that masking neither joins two series nor splits one."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "digest", self.digest or case_digest(self.case))

    @property
    def suite(self) -> str:
        return self.case.partition("/")[0]

    @property
    def setup(self) -> tuple[str, str, int, str]:
        return self.backend, self.machine, self.lnc, self.method

    def of_case(self, case: str) -> Series:
        """The series of another case that is run in the same way."""
        return Series(case, *self.setup)


def whole_suite(suite: str) -> str:
    """The id of the one result that stands for a suite which cannot be imported, and whose cases are unknown."""
    return f"{suite}/*"


Outcome = Literal["regressed", "improved", "unchanged", "accepted", "new", "no-baseline"]
Reason = Literal["new", "no-runs", "other-inputs", "smaller-output", "other-model", "did-not-pass", "no-store"]


Digest = Annotated[str, Field(pattern="^[0-9a-f]*$")]


class LineGrowth(BaseModel):
    """A source line that got slower. Each pair holds the figure before and after."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    at: str
    op: str
    text: str
    count: tuple[NonNegativeInt, PositiveInt]
    bytes: tuple[int, int]
    operand_bytes: tuple[int, int]
    cores: tuple[int, int]
    busy_us: tuple[float, float]


class Step(BaseModel):
    """The part of a regression that the change under test brought, and that accepting it would cover."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    before: float
    after: float
    work: tuple[Digest, Digest] = ("", "")
    """Digests of all lines' instructions before and after, which no timing model changes."""
    lines: list[LineGrowth] = []
    other_lines_us: float = 0
    """By how much the lines that are not listed grew."""


class KernelTime(BaseModel):
    """One kernel's part of a case's latency, on the case's own clock."""

    launches: float
    us: float


class Pairs(BaseModel):
    """Microseconds of the baseline's program and the case's own, timed in turns."""

    baseline: list[float]
    candidate: list[float]


class Turns(BaseModel):
    """What a verdict from pairs says beside its figures."""

    pairs: int
    baseline_shift_pct: float
    """How much longer the baseline's own program takes now than its stored runs did."""
    slower_machine: bool = False
    """Whether the run was slower than the stored ones, and passed because the baseline's program is slower too."""


class StoredLaunch(BaseModel):
    """What it takes to time one launch of a device result again. Its inputs are users' data, and are not stored."""

    kernel: str
    neff: str
    """Among the result's artifacts."""
    inputs: dict[str, tuple[str, tuple[int, ...]]]
    """The type and shape of each."""
    result_dtypes: list[str]
    part: int = 0
    """In a weighted total, the number of the part that made it."""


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
    """The record in the repository, or else the sweep run, whose acceptance excuses this value."""
    accepted_by: str = ""
    accepted_reason: str = ""
    grants: list[str] = Field(default=[], exclude=True)
    """The ids of the record's entries that were used."""
    step: Step | None = None
    turns: Turns | None = None
    """Set if the figures come from timing the baseline's program and this one in turns."""
    open_pct: float | None = None
    """Set if the baseline has itself regressed, by this much, and nobody has accepted that."""
    reason: Reason | None = None
    """Why there was no baseline."""
    summary: str = ""
    message: str = ""
    """The summary, followed by the causes."""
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
    case_digest: str = ""
    """Set if the id held a secret, and so is masked: the digest of the true id."""
    params: dict[str, JsonValue]
    lnc: int
    backend: str
    machine: str = ""
    """The simulated target, or the instance type or torch device that was measured."""
    method: str = ""
    """How the time was obtained."""
    times_formula: bool = False
    """Whether the time is that of the framework's formula, and not the kernel's."""
    model_version: str = ""
    """The version of the timing model that made the estimate."""
    status: Status
    checked: bool = True
    """False if the outputs were not computed, so that a pass says nothing of them."""
    stops_sweep: bool = False
    """Set after a hardware fault, when no result of the sweep can be trusted."""
    message: str = ""
    repeat: str = ""
    """The command that runs this case again, if it did not pass."""
    inputs: str = ""
    """The types and shapes of the arguments. Results are compared only where these are equal."""
    output_elements: int = 0
    """A smaller output than the baseline's shows a smaller task, which is not compared with it."""
    kernels: list[str] = []
    """The names of the launched kernels."""
    formerly: list[str] = []
    """The ids that the case had before, newest first."""
    acceptances: list[str] = []
    """The ids of the repository's acceptances for this case that its commit has, or that excused it."""
    tolerances: dict[str, float] = {}
    """By name. The larger one is, the more passes."""
    loosened: list[str] = []
    """The tolerances that are larger than the baseline's."""
    findings: list[Finding] = []
    diagnoses: list[Diagnosis] = []
    """Where the worst element of each wrong output came from. The message tells them too."""
    metrics: dict[str, float] = {}
    samples: dict[str, list[float]] = {}
    """Every timed run in microseconds, by clock: `device_latency` or `host_latency`."""
    pairs: dict[str, Pairs] = {}
    """By clock, if the case was timed in turns with its baseline."""
    neffs: list[StoredLaunch] = []
    """The launches of a device result, in order."""
    profile: list[LineCost] = []
    """Estimated time by source line."""
    measured_profile: list[LineCost] = []
    """Time by source line in the device's own profile, where the SDK gives it. An empty `file` stands for no line."""
    by_kernel: dict[str, KernelTime] = {}
    details: dict[str, str] = {}
    """Facts that are not numbers, such as the bottleneck or the model's name."""
    toolchain: dict[str, str] = {}
    """Versions and flags that this result depends on, beyond those of the whole sweep."""
    code_hash: str = ""
    """A digest of the launched kernels' source, so that an acceptance can follow the code."""
    artifacts: dict[str, Path] = {}
    """Local files to log with the case, by their name in the run."""
    reads: list[Read] = Field(default=[], exclude=True)
    """The files that the worker read for the first time."""
    traces: list[str] = []
    """The digest of each launch's trace, in order. The traces are among the artifacts."""
    trace_weights: list[float] = []
    """In a weighted total, how often each of those launches counts."""
    verdicts: list[Verdict] = []

    @model_validator(mode="after")
    def _migrate(self) -> Self:
        """Release 0.1.0 kept the model's version in `method`, and had none of the flags."""
        if self.backend == "sim" and self.method.startswith("model "):
            self.model_version, unchecked, _ = self.method.removeprefix("model ").partition(", no arithmetic")
            self.method, self.checked = ESTIMATE_ONLY if unchecked else ESTIMATE, not unchecked
        self.times_formula |= self.backend == "torch"
        self.stops_sweep |= "stops_sweep" in self.details
        return self

    @property
    def series(self) -> Series:
        return Series(self.case, self.backend, self.machine, self.lnc, self.method, self.case_digest)

    @property
    def key(self) -> tuple[str, int]:
        """What tells it from the other results of its sweep."""
        return self.series.digest, self.lnc

    def without_lines(self, why: str) -> Self:
        """A failure that says why it has no diagnosis."""
        return self.model_copy(update={"message": f"{self.message}\nno line is named: {why}"})

    def line(self) -> str:
        """The result as a line of JSON, without its local files."""
        return self.model_dump_json(exclude={"artifacts"}) + "\n"
