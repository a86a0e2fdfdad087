"""What `pytest --trnlab` does."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Generator
from pathlib import Path
from types import TracebackType
from typing import Any

import pytest

from trnlab import settings, sim, standins
from trnlab.cases import sources
from trnlab.cases.errors import Skip, UsageError
from trnlab.cases.sweep import Row, Sweep
from trnlab.cases.task import Task
from trnlab.execution.workplace import import_folders
from trnlab.pytest_plugin.item import SweepItem
from trnlab.pytest_plugin.summary import FINDINGS
from trnlab.sweeps.options import DEFAULT_SEED, choose_lncs
from trnlab.trace import Finding, Findings, KernelWarning


class ActivePlugin:
    def __init__(self, config: pytest.Config) -> None:
        try:
            self._settings = settings.load(config.rootpath)
            self._costs = self._settings.chosen_costs().table
            self._suites = sources.resolve(self._settings.suites, self._settings.root)
            self._lncs = choose_lncs(config.getoption("trnlab_lnc") or (), self._settings.target)
        except UsageError as error:
            raise pytest.UsageError(str(error)) from None
        self._full = config.getoption("trnlab_full")
        config.addinivalue_line("markers", "neuron: needs a Neuron device")
        os.environ.setdefault("NEURON_PLATFORM_TARGET_OVERRIDE", self._settings.target)
        standins.install()
        sys.path[:0] = import_folders(self._settings.root)  # suites import as in `trnlab simulate`

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """Not as a part of the header, which -q leaves out."""
        if terminal := session.config.pluginmanager.get_plugin("terminalreporter"):
            notices = standins.notices(os.environ["NEURON_PLATFORM_TARGET_OVERRIDE"])
            for line in (*notices, *self._settings.unknown_warnings()):
                terminal.write_line(f"trnlab: {line}")

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> Generator[None, list[Any], list[Any]]:
        """The suites of the settings are collected whatever their names."""
        collectors = yield
        if self._is_suite(file_path) and not any(isinstance(c, pytest.Module) for c in collectors):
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
                costs=self._costs,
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
        with sim.record() as launches:
            try:
                yield
            except BaseException as error:
                self._keep(item, launches, "error")
                if isinstance(error, sim.KernelError):
                    error.__traceback__ = _without_simulator(error.__traceback__)
                raise
            finally:
                for finding in self._keep(item, launches, "warning"):
                    warnings.warn_explicit(KernelWarning.of(finding), KernelWarning, finding.file, finding.line)

    pytest_runtest_setup = pytest_runtest_call  # fixtures launch kernels too

    def _keep(self, item: pytest.Item, launches: list[sim.Launch], severity: str) -> list[Finding]:
        """The test's findings of this severity. They are also kept for the summary."""
        every = item.findings if isinstance(item, SweepItem) else [f for launch in launches for f in launch.findings]
        findings = [f for f in self._settings.without_ignored(Findings(every)) if f.severity == severity]
        item.stash.setdefault(FINDINGS, []).extend(findings)
        return findings

    def _is_suite(self, path: Path) -> bool:
        files = (source if sources.is_file(source) else f"/{source.replace('.', '/')}.py" for source in self._suites)
        return str(path.resolve()).endswith(tuple(files))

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


def _without_simulator(entry: TracebackType | None) -> TracebackType | None:
    """A finding is about the kernel, so the simulator's own frames are left out."""
    if entry is None:
        return None
    rest = _without_simulator(entry.tb_next)
    if entry.tb_frame.f_globals.get("__name__", "").startswith(f"{sim.__name__}."):
        return rest
    return TracebackType(rest, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
