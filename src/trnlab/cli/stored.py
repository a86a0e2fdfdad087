"""What the commands that work on stored sweeps share."""

from __future__ import annotations

from pathlib import Path

from trnlab import settings, vcs
from trnlab.cases.result import Result
from trnlab.gate import Gate, Sweep
from trnlab.report.run_files import run_files
from trnlab.report.summary import Summary
from trnlab.tracking import Store


def open_store(tracking_uri: str | None) -> Store:
    return Store(tracking_uri, settings.load().experiment)


def gate_here(sweep: Sweep, earlier: list[Sweep]) -> Gate | None:
    """The gate that the sweep would have had. None if its baseline cannot be chosen as it would have been then."""
    checkout = vcs.describe(Path.cwd())
    if sweep.chose_baseline or sweep.commit != (checkout.commit if checkout else ""):
        return None
    project = settings.load()
    return Gate(sweep, earlier, vcs.lineage(Path.cwd(), project.default_branch), project.gate)


def reports(results: list[Result], sweep: Sweep, gate: Gate) -> dict[str, str]:
    return run_files(Summary(results, sweep=sweep, gate=gate))
