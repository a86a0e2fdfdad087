"""A sweep's case as a pytest test."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import pytest

from trnlab.backends.simulator import Simulator
from trnlab.cases.result import Status
from trnlab.cases.sweep import Row, Sweep
from trnlab.cases.task import Task
from trnlab.execution.jobs import diagnose_row, run_row
from trnlab.timing import CostTable
from trnlab.trace import Finding


class SweepItem(pytest.Item):
    """One case at one LNC. It is checked, but neither tracked nor gated."""

    def __init__(self, *, sweep: Sweep, row: Row, task: Task, costs: CostTable | None, **node: Any) -> None:
        super().__init__(**node)
        self._sweep, self._row, self._task, self._costs = sweep, row, task, costs
        self.findings: list[Finding] = []
        for marked in (sweep.function, sweep):  # marks may stand below or above the sweep's decorator
            self.own_markers += getattr(marked, "pytestmark", [])

    def runtest(self) -> None:
        with tempfile.TemporaryDirectory(prefix="trnlab-") as workdir:
            result = run_row(
                Simulator(timeline=False, costs=self._costs), self._task, self._sweep, self._row, Path(workdir)
            )
        self.findings = result.findings
        self.user_properties += result.metrics.items()
        if result.status is Status.SKIPPED or (result.status is Status.PASSED and not result.checked):
            pytest.skip(result.message)
        if result.status is not Status.PASSED:
            pytest.fail(diagnose_row(self._task, result).message, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._sweep.function.__code__.co_firstlineno - 1, self.name
