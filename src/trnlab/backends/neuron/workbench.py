"""One case's use of the SDK: its folders, the files that it keeps, and its turns on a core."""

from __future__ import annotations

import collections
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from trnlab.backends.neuron.cores import reserve, usable_cores
from trnlab.backends.neuron.failures import Action, StageError
from trnlab.backends.neuron.process import LOG_NAME, run_stage
from trnlab.backends.neuron.readiness import Toolkit
from trnlab.backends.neuron.sdk import warmup_seconds
from trnlab.backends.supervisor import restart_clock
from trnlab.cases.task import Task
from trnlab.timing import CostTable

T = TypeVar("T")

STAGE_SHARE = 0.9  # of the case's time limit, so that a stage ends, and its output is kept, before its worker does
RETRIES = {Action.WAIT: 8, Action.RETRY: 1, Action.TEST_CORE: 1}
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
    survived: list[StageError] = field(default_factory=list)
    """The failures of tracing, which a case can do without."""
    suspects: dict[int, StageError] = field(default_factory=dict)
    """The logical cores on which a failure came back that may be the core's own."""
    only_core: int | None = None
    costs: CostTable | None = None
    """For the estimates beside the measurements."""
    warmup_s: float = field(default_factory=warmup_seconds)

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
        return self.on_core(lambda core: self.run(environment, script, job, folder, {**variables, **core}))

    def on_core(self, work: Callable[[dict[str, str]], T], retry: bool = True) -> T:
        """Call `work` with the variable that names its core. Without `retry`, only a busy core is tried again."""
        assert self.toolkit.host is not None
        cores = usable_cores(self.toolkit.host.physical_cores, self.lnc)
        cores = cores if self.only_core is None else [self.only_core]
        allowed = RETRIES if retry else {Action.WAIT: RETRIES[Action.WAIT]}
        tries: collections.Counter[Action] = collections.Counter()
        furthest: StageError | None = None
        while True:
            with reserve(cores, self.lnc, while_waiting=restart_clock) as core:
                try:
                    return work({"NEURON_RT_VISIBLE_CORES": str(core)})
                except StageError as error:
                    kind = error.kind
                    if furthest is None or len(error.secured) >= len(furthest.secured):
                        furthest = error
                    tries[kind.action] += 1
                    if tries[kind.action] > allowed.get(kind.action, 0):
                        if kind.action is Action.TEST_CORE:
                            self.suspects[core] = error
                        error.raise_if_fatal()
                        raise furthest from None  # so that a try that got less far loses no outputs
            self.retries.append(kind.name)
            if kind.action is Action.WAIT:
                cores.append(cores.pop(cores.index(core)))
                time.sleep(FIRST_WAIT_S * 2 ** (tries[kind.action] - 1))
