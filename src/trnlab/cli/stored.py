"""What the commands that work on stored sweeps share."""

from __future__ import annotations

from pathlib import Path

from trnlab import settings, vcs
from trnlab.cases.result import Result
from trnlab.gate import Gate, Sweep
from trnlab.report import html, markdown
from trnlab.report.summary import Summary
from trnlab.tracking import Store, layout


def open_store(tracking_uri: str | None) -> Store:
    return Store(tracking_uri, settings.load().experiment)


def gate_here(sweep: Sweep, earlier: list[Sweep]) -> Gate | None:
    """The gate that the sweep would have had. None if its commit, which chooses the baseline, is not checked out."""
    checkout = vcs.describe(Path.cwd())
    if sweep.commit != (checkout.commit if checkout else ""):
        return None
    project = settings.load()
    return Gate(sweep, earlier, vcs.lineage(Path.cwd(), project.default_branch), project.gate)


def reports(results: list[Result], sweep: Sweep, gate: Gate) -> dict[str, str]:
    summary = Summary(results, sweep=sweep, gate=gate)
    return {layout.REPORT: html.render(summary), layout.SUMMARY: markdown.render(summary)}
