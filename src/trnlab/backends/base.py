"""What a backend is."""

from __future__ import annotations

from enum import Enum, auto
from pathlib import Path
from typing import Protocol, runtime_checkable

from trnlab.cases.case import Case
from trnlab.cases.result import Result, Status
from trnlab.cases.task import Task


class Examples(Enum):
    """How many of a property sweep's examples a backend runs."""

    ALL = auto()
    """Runs are cheap, so a failure is also shrunk."""
    FEW = auto()
    NONE = auto()


class Backend(Protocol):
    """Turns a case into a result. It is built in the parent, pickled, and run in a worker."""

    @property
    def name(self) -> str:
        """Keeps its history apart from that of other backends. What it can do is stated by the properties below."""

    @property
    def examples(self) -> Examples: ...

    @property
    def real_nki(self) -> bool:
        """Whether `import nki` in a suite gives AWS's package, and not the simulator's."""

    def blank(self, task: Task) -> Result:
        """The task's result before anything is known: an error that already names its series."""

    def prepare(self) -> None:
        """Do slow imports. It is called before each case, outside the case's time limit."""

    def run(self, case: Case, task: Task, workdir: Path) -> Result:
        """Run the case. Files that the result names as artifacts go into `workdir`, which is new and its own."""


@runtime_checkable
class Estimates(Protocol):
    """A backend that needs no values. Any other skips a case with a placeholder."""

    takes_placeholders: bool


class Repeatable(Protocol):
    """A case that is ready to be timed again and again."""

    code_hash: str

    def move(self, cpu: int | None) -> None:
        """Start a new pair, on this CPU."""

    def time(self) -> dict[str, list[float]]:
        """Take one short turn. Returns microseconds by clock, the gated one first."""


@runtime_checkable
class TimesInWorker(Backend, Protocol):
    """A backend that times the user's own code, so that its baseline is timed again from source."""

    def repeatable(self, case: Case) -> Repeatable: ...


@runtime_checkable
class Diagnoses(Backend, Protocol):
    """A backend that can run a failed case again, to find the lines behind its wrong numbers."""

    def diagnose(self, case: Case, task: Task, result: Result, seconds: float) -> Result: ...


def blank_result(task: Task, *, backend: str, machine: str, method: str) -> Result:
    return Result(
        suite=task.suite,
        case=task.case,
        params=task.params,
        lnc=task.lnc,
        backend=backend,
        machine=machine,
        method=method,
        status=Status.ERROR,
        message="the case gave no result",
    )
