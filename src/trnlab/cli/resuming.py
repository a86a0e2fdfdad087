"""`trnlab device --resume`: carrying the finished results of an interrupted sweep into a new one."""

from __future__ import annotations

import dataclasses
import hashlib
import os
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from trnlab import vcs
from trnlab.backends.base import Backend
from trnlab.backends.neuron.outcomes import STOPS_SWEEP
from trnlab.cases import sources
from trnlab.cases.errors import UsageError
from trnlab.cases.result import Result, Status
from trnlab.cases.task import Task
from trnlab.cli.options import SweepOptions
from trnlab.reach.owners import SHIPPED_WITH_THE_LAB
from trnlab.tracking import Provenance, Store, snapshot

if TYPE_CHECKING:
    from trnlab.cli.device import DeviceOptions


def record(options: SweepOptions, chosen: DeviceOptions) -> dict[str, Any]:
    """What a sweep stores so that it can be resumed, also from another checkout."""
    root = options.settings.root
    files = [os.path.relpath(source, root) for source in options.suites if sources.is_file(source)]
    modules = [source for source in options.suites if not sources.is_file(source)]
    return {"device": dataclasses.asdict(chosen), "files": files, "modules": modules, "digest": _digest(options)}


@dataclasses.dataclass(frozen=True)
class Attempt:
    """The sweep to finish."""

    run: str
    store: Store
    provenance: Provenance

    @classmethod
    def load(cls, run: str, options: SweepOptions) -> Attempt:
        store = Store(options.tracking_uri, experiment=options.settings.experiment)
        provenance = store.provenance(run)
        if "device" not in provenance.options:
            raise UsageError(f"sweep {run} was not made by `trnlab device`, so it cannot be resumed")
        return cls(run, store, provenance)

    def restore(self, options: SweepOptions, chosen: DeviceOptions) -> tuple[SweepOptions, DeviceOptions]:
        """Both sets of options, with whatever decides the cases and their results as the sweep had it."""
        stored: dict[str, Any] = self.provenance.options
        files = [str((options.settings.root / file).resolve()) for file in stored["files"]]
        shared = {name: stored[name] for name in ("target", "keyword", "full", "baseline")}
        if not _typed("timeout"):  # which may be raised, for the cases that ran out of time
            shared["timeout"] = stored["timeout"]
        shared |= {"seed": self.provenance.seed, "lncs": tuple(stored["lnc"]), "suites": (*files, *stored["modules"])}
        return self._with(options, shared), self._with(chosen, stored["device"])

    def results(
        self, backend: Backend, options: SweepOptions, toolchain: Mapping[str, str], folder: Path
    ) -> list[Result]:
        """The results that stand. A case that ended in an error is tried again."""
        results = self.store.results(self.run, folder)
        if any(STOPS_SWEEP in result.details for result in results):
            raise UsageError(f"sweep {self.run} met a hardware fault, so its results are discarded: start a new sweep")
        checkout = vcs.describe(Path.cwd())
        anything = Task(source="", suite="", case="", params={}, lnc=1, target=options.target, seed=0)
        changes = {
            "the commit": self.provenance.commit != (checkout.commit if checkout else ""),
            "the code of a suite or its kernels": self.provenance.options["digest"] != _digest(options),
            "the toolchain": not toolchain.items() <= self.provenance.versions.items(),
            "the machine": any(result.machine != backend.blank(anything).machine for result in results),
        }
        if changed := [name for name, differs in changes.items() if differs]:
            raise UsageError(f"sweep {self.run} cannot be resumed: {' and '.join(changed)} changed since it began")
        return [result for result in results if result.status is not Status.ERROR]

    def _with(self, given: Any, stored: Mapping[str, Any]) -> Any:
        for parameter in click.get_current_context().command.params:
            name = str(parameter.name)
            if _typed(name) and name in stored and _unordered(getattr(given, name)) != _unordered(stored[name]):
                raise UsageError(f"sweep {self.run} had another {parameter.opts[0]}: leave it out, and it is restored")
        return dataclasses.replace(given, **stored)


def _typed(option: str) -> bool:
    return click.get_current_context().get_parameter_source(option) is ParameterSource.COMMANDLINE


def _unordered(value: Any) -> Any:
    return set(value) if isinstance(value, tuple) else value


def _digest(options: SweepOptions) -> str:
    """Of the suites and all that they import, since an edit that is not committed leaves the commit as it was."""
    shipped = (file for package in SHIPPED_WITH_THE_LAB for file in Path(str(resources.files(package))).rglob("*.py"))
    files = [*snapshot.of_suites(options.suites).files.values(), *sorted(shipped)]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]
