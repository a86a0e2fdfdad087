"""What a backend is."""

from __future__ import annotations

from enum import Enum, auto
from pathlib import Path
from typing import Protocol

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
