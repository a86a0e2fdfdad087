"""What `pytest --trnlab` does."""

from __future__ import annotations

import os
import tempfile
import warnings
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from trnlab import settings, sim
from trnlab.backends.simulator import Simulator
from trnlab.cases import sources
from trnlab.cases.errors import Skip, UsageError
from trnlab.cases.result import Status
from trnlab.cases.sweep import Row, Sweep
from trnlab.cases.task import Task
from trnlab.cli.options import DEFAULT_SEED, choose_lncs
from trnlab.execution.jobs import run_row
from trnlab.sim.findings import Finding


class KernelWarning(UserWarning):
    """A warning finding. `-W error::trnlab.pytest_plugin.active.KernelWarning` makes it fail the test."""


class ActivePlugin:
    def __init__(self, config: pytest.Config) -> None:
        try:
            self._settings = settings.load(config.rootpath)
            self._suites = sources.resolve(self._settings.suites, self._settings.root)
            self._lncs = choose_lncs(config.getoption("trnlab_lnc") or (), self._settings.target)
        except UsageError as error:
            raise pytest.UsageError(str(error)) from None
        self._full = config.getoption("trnlab_full")
        config.addinivalue_line("markers", "neuron: needs a Neuron device")
        os.environ.setdefault("NEURON_PLATFORM_TARGET_OVERRIDE", self._settings.target)
        sim.install()

    def pytest_report_header(self) -> str:
        return f"trnlab: NKI kernels run on the simulator, for {os.environ['NEURON_PLATFORM_TARGET_OVERRIDE']}"

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> Generator[None, list[Any], list[Any]]:
        """The suites of the settings are collected whatever their names."""
        collectors = yield
        if str(file_path.resolve()) in self._suites and not any(isinstance(c, pytest.Module) for c in collectors):
            collectors.append(pytest.Module.from_parent(parent, path=file_path))
        return collectors

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        report = yield
        raised = getattr(getattr(report, "call", None), "excinfo", None)
        if raised is not None and isinstance(raised.value, Skip):
            report.outcome, report.longrepr = "skipped", (str(collector.path), 0, f"Skipped: {raised.value}")
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: pytest.Module, obj: object) -> list[SweepItem] | None:
        if not isinstance(obj, Sweep):
            return None
        return [
            SweepItem.from_parent(
                collector,
                name=f"{obj.name}{row.suffix}-lnc{lnc}",
                sweep=obj,
                row=row,
                task=self._task(collector.path, obj, row, lnc),
            )
            for row in obj.rows
            if self._full or not row.full_only
            for lnc in self._lncs
        ]

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if not any(Path("/dev").glob("neuron[0-9]*")):
            for item in items:
                if item.get_closest_marker("neuron"):
                    item.add_marker(pytest.mark.skip(reason="needs a Neuron device"))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        """Error findings raise where the kernel is called. Warnings go to pytest's summary, at the kernel's line."""
        if isinstance(item, SweepItem):
            yield
            findings = item.findings
        else:
            with sim.record() as launches:
                yield
            findings = [finding for launch in launches for finding in launch.findings]
        for finding in self._settings.without_ignored(dict.fromkeys(findings)):
            if finding.severity == "warning":
                warnings.warn_explicit(f"[{finding.kind}] {finding.message}", KernelWarning, finding.file, finding.line)

    def _task(self, path: Path, sweep: Sweep, row: Row, lnc: int) -> Task:
        """The same id and seed as in `trnlab simulate`, and so the same inputs."""
        return Task(
            source=str(path),
            suite=path.stem,
            case=f"{path.stem}/{sweep.name}{row.suffix}",
            params=row.params,
            lnc=lnc,
            target=self._settings.target,
            seed=DEFAULT_SEED,
            full=self._full,
        )


class SweepItem(pytest.Item):
    """One case at one LNC. It is checked, but neither tracked nor gated."""

    def __init__(self, *, sweep: Sweep, row: Row, task: Task, **node: Any) -> None:
        super().__init__(**node)
        self._sweep, self._row, self._task = sweep, row, task
        self.findings: list[Finding] = []
        self.own_markers.extend(getattr(sweep, "pytestmark", getattr(sweep.function, "pytestmark", [])))

    def runtest(self) -> None:
        with tempfile.TemporaryDirectory(prefix="trnlab-") as workdir:
            result = run_row(Simulator(timeline=False), self._task, self._sweep, self._row, Path(workdir))
        self.findings = result.findings
        self.user_properties += result.metrics.items()
        if result.status is Status.SKIPPED:
            pytest.skip(result.message)
        if result.status is not Status.PASSED:
            pytest.fail(result.message, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._sweep.function.__code__.co_firstlineno - 1, self.name
