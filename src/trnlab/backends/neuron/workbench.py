"""One case's use of the SDK: its folders, the files that it keeps, and its turns on a core."""

from __future__ import annotations

import collections
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trnlab.backends.neuron.cores import reserve, usable_cores
from trnlab.backends.neuron.failures import Action, StageError
from trnlab.backends.neuron.process import LOG_NAME, run_stage
from trnlab.backends.neuron.readiness import Toolkit
from trnlab.backends.supervisor import restart_clock
from trnlab.cases.task import Task

STAGE_SHARE = 0.9  # of the case's time limit, so that a stage ends, and its output is kept, before its worker does
RETRIES = {Action.WAIT: 8, Action.RETRY: 1}
FIRST_WAIT_S = 0.25  # doubled each time, which waits about a minute in all


@dataclass
class Workbench:
    toolkit: Toolkit
    lnc: int
    target: str
    workdir: Path
    limit_s: float
    """For each stage."""
    artifacts: dict[str, Path] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    retries: list[str] = field(default_factory=list)
    """The kind of each failure that led to another try."""

    @classmethod
    def for_task(cls, toolkit: Toolkit, task: Task, workdir: Path, timeout_s: float) -> Workbench:
        return cls(toolkit, task.lnc, task.target, workdir, STAGE_SHARE * timeout_s)

    def folder(self, name: str) -> Path:
        folder = self.workdir.absolute() / name
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def keep(self, *files: Path) -> None:
        """Log those of these files that exist and hold anything."""
        for file in files:
            if file.is_file() and file.stat().st_size:
                self.artifacts[file.relative_to(self.workdir.absolute()).as_posix()] = file

    def run(
        self, environment: str, script: str, job: Mapping[str, Any], folder: Path, variables: Mapping[str, str]
    ) -> dict[str, Any]:
        """Run a stage that needs no core."""
        found = self.toolkit.environments[environment]
        try:
            return run_stage(
                script, job, folder, found, found.variables(self.lnc, self.target) | dict(variables), self.limit_s
            )
        finally:
            self.keep(folder / LOG_NAME)

    def run_on_core(
        self, environment: str, script: str, job: Mapping[str, Any], folder: Path, variables: Mapping[str, str]
    ) -> dict[str, Any]:
        """Run a stage on a core that is held for just that long, trying again where that can help."""
        assert self.toolkit.host is not None
        cores = usable_cores(self.toolkit.host.physical_cores, self.lnc)
        tries: collections.Counter[Action] = collections.Counter()
        variables = dict(variables)
        while True:
            with reserve(cores, self.lnc, while_waiting=restart_clock) as core:
                try:
                    return self.run(
                        environment, script, job, folder, variables | {"NEURON_RT_VISIBLE_CORES": str(core)}
                    )
                except StageError as error:
                    kind = error.kind
                    tries[kind.action] += 1
                    if tries[kind.action] > RETRIES.get(kind.action, 0):
                        raise
            self.retries.append(kind.name)
            if kind.name == "trace-overflow":
                variables["NEURON_RT_ENABLE_DGE_NOTIFICATIONS"] = "0"
            if kind.action is Action.WAIT:
                cores.append(cores.pop(cores.index(core)))
                time.sleep(FIRST_WAIT_S * 2 ** (tries[kind.action] - 1))
