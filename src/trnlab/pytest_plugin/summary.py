"""A test run's findings, one for each line and rule however many tests and workers met it, and its last line."""

from __future__ import annotations

import warnings
from collections.abc import Generator
from typing import Any

import pytest
from pydantic import TypeAdapter

from trnlab.report.github import annotation, in_github_actions
from trnlab.sim.launch.kernel import has_launched
from trnlab.trace import Finding, Findings, KernelWarning

FINDINGS = pytest.StashKey[list[Finding]]()
"""On a test: those of its current phase."""
_PLAIN = TypeAdapter(list[Finding])


class SummaryPlugin:
    def __init__(self) -> None:
        self._findings = Findings()
        self._by_text: dict[str, Finding] = {}
        self._launched = self._has_run = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        """Findings travel with the report, also from xdist's workers."""
        report = yield
        report.trnlab_findings = _PLAIN.dump_python(item.stash.get(FINDINGS, []), mode="json")
        report.trnlab_launched = has_launched()
        item.stash[FINDINGS] = []
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._launched |= getattr(report, "trnlab_launched", False)
        for finding in _PLAIN.validate_python(getattr(report, "trnlab_findings", [])):
            self._findings.add(finding)
            self._by_text[_formatted(finding)] = finding

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Pytest lists the tests that gave one text together, so each line and rule gets one text."""
        self._has_run = not session.config.getoption("collectonly")
        terminal = session.config.pluginmanager.get_plugin("terminalreporter")
        for warning in terminal.stats.get("warnings", ()) if terminal else ():
            if finding := self._by_text.get(warning.message):
                warning.message = _formatted(self._findings.total(finding))

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for finding in self._findings if in_github_actions() else ():
            terminalreporter.write_line(annotation(finding))

    def pytest_unconfigure(self, config: pytest.Config) -> None:
        """After pytest's own count, since tests that all skipped or fell back look like a pass there."""
        terminal = config.pluginmanager.get_plugin("terminalreporter")
        if terminal and self._has_run and not (self._launched or has_launched()):
            terminal.write_line("trnlab: the tests launched no kernel", yellow=True)


def _formatted(finding: Finding) -> str:
    return warnings.formatwarning(KernelWarning.of(finding), KernelWarning, finding.file, finding.line)
