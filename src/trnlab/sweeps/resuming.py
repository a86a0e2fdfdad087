"""`trnlab device --resume`: carrying the finished results of an interrupted sweep into a new one."""

from __future__ import annotations

import dataclasses
import hashlib
import os
from pathlib import Path
from typing import Any, TypeVar

from trnlab import settings, vcs
from trnlab.cases import sources
from trnlab.cases.errors import UsageError
from trnlab.cases.reads import LAB, Read, stamp
from trnlab.cases.result import Status
from trnlab.cases.task import Task
from trnlab.sweeps.job import Job
from trnlab.sweeps.options import Request, SweepOptions, choose_suites
from trnlab.sweeps.stored import open_store
from trnlab.tracking import Provenance, Store, snapshot

R = TypeVar("R", bound=Request)

_FLAGS = {"suites": "--suite", "k": "-k"}


def record(options: SweepOptions) -> dict[str, Any]:
    """What a sweep stores so that it can be resumed, also from another checkout."""
    root = options.settings.root
    files = [os.path.relpath(source, root) for source in options.suites if sources.is_file(source)]
    modules = [source for source in options.suites if not sources.is_file(source)]
    return {"files": files, "modules": modules, "digest": _bundled_digest()}


@dataclasses.dataclass(frozen=True)
class Attempt:
    """The sweep to finish."""

    run: str
    store: Store
    provenance: Provenance

    @classmethod
    def load(cls, run: str, tracking_uri: str | None) -> Attempt:
        store = open_store(tracking_uri)
        provenance = store.provenance(run)
        if "device" not in provenance.options:
            raise UsageError(f"sweep {run} was not made by `trnlab device`, so it cannot be resumed")
        return cls(run, store, provenance)

    def restore(self, request: R) -> R:
        """The request, with whatever decides the cases and their results as the sweep had it."""
        options: dict[str, Any] = self.provenance.options
        project = settings.load()
        files = [str((project.root / file).resolve()) for file in options["files"]]
        stored = {name: options[name] for name in ("target", "full", "baseline")} | options["device"]
        stored |= {"k": tuple(self.provenance.keywords), "lnc": tuple(options["lnc"]), "seed": self.provenance.seed}
        stored["nki"] = self.provenance.given_release
        stored["suites"] = (*files, *options["modules"])
        for name in request.model_fields_set & stored.keys():
            given = choose_suites(request.suites, project) if name == "suites" else getattr(request, name)
            if _unordered(given) != _unordered(stored[name]):
                flag = _FLAGS.get(name, f"--{name.replace('_', '-')}")
                raise UsageError(f"sweep {self.run} had another {flag}: leave it out, and it is restored")
        if "timeout" not in request.model_fields_set:  # which may be raised, for the cases that ran out of time
            stored["timeout"] = options["timeout"]
        return request.model_copy(update=stored)

    def continued(self, job: Job, options: SweepOptions, folder: Path) -> Job:
        """The job, with the results that stand. A case that ended in an error is tried again."""
        results = self.store.results(self.run, folder)
        if any(result.stops_sweep for result in results):
            raise UsageError(f"sweep {self.run} met a hardware fault, so its results are discarded: start a new sweep")
        root, provenance = options.settings.root, self.provenance
        checkout, tops = vcs.describe(root), [vcs.Tree(root).top]
        files = [snapshot.on_disk(name, source, tops) for name, source in provenance.sources.items()]
        anything = Task(source="", suite="", case="", params={}, lnc=1, target=options.target, seed=0)
        changes = {
            "the commit": provenance.commit != (checkout.commit if checkout else ""),
            "the code of a suite or its kernels": None in files or provenance.options["digest"] != _bundled_digest(),
            "the toolchain": not job.toolchain.items() <= provenance.versions.items(),
            "the machine": any(result.machine != job.backend.blank(anything).machine for result in results),
        }
        if changed := [name for name, differs in changes.items() if differs]:
            raise UsageError(f"sweep {self.run} cannot be resumed: {' and '.join(changed)} changed since it began")
        return dataclasses.replace(
            job,
            earlier=[result for result in results if result.status is not Status.ERROR],
            earlier_reads=[Read(path, stamp(path), ran=path.suffix == ".py") for path in filter(None, files)],
        )


def _unordered(value: Any) -> Any:
    return set(value) if isinstance(value, tuple) else value


def _bundled_digest() -> str:
    """Of the suites and kernels that come in trnlab's wheel, and so are not among a sweep's own files."""
    files = (file for folder in (LAB / "suites", LAB.with_name("trnlab_kernels")) for file in folder.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()[:16]
