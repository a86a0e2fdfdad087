"""Carrying the lab and the user's suites to another machine, and results back as if they had been made here."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from trnlab.backends.base import Backend
from trnlab.backends.neuron import cores
from trnlab.cases import sources
from trnlab.cases.reads import LAB, UNSEEN, Read, Stamp, stamp
from trnlab.cases.result import Result
from trnlab.cases.task import Task
from trnlab.execution.runner import Runner
from trnlab.execution.workplace import Workplace
from trnlab.privacy.redaction import has_arrays
from trnlab.privacy.secrets import scrub

_SUITES = "trnlab-suites"
_RENAMED = "trnlab-packages"
_PACKAGES = LAB.parent
"""The folder that holds `trnlab`. On a node it is the shipment itself."""
_own_files: set[Path] = set()
"""Those of a node that its worker has read. The command never sees them."""


class Cargo(NamedTuple):
    """What the nodes need."""

    wheel: Path
    files: Mapping[Path, Path]
    """The files, each with the one that holds what is sent in its place."""
    import_roots: Sequence[Path]
    package_folders: Mapping[str, Path]
    """Those of the packages that are imported under another name than their folder's."""


class Shipped(NamedTuple):
    """A task whose paths are relative to the shipment's suites."""

    task: Task
    is_file: bool
    cwd: str
    python_path: tuple[str, ...]
    timeout_s: float


class Returned(NamedTuple):
    result_json: str
    files: dict[str, bytes]
    reads: list[Read]
    packages: str
    """Where the shipment lay on the node."""


@dataclass(frozen=True)
class Shipment:
    """A folder with the wheel's packages at its top, so that they hide any trnlab that a node has installed."""

    mirrors: Mapping[str, Path]
    """The local folder that each of its folders mirrors."""
    python_path: tuple[str, ...]
    stamps: Mapping[Path, Stamp | None]
    """Those of the local files, when they were packed."""

    @classmethod
    def pack(cls, cargo: Cargo, folder: Path) -> Shipment:
        with zipfile.ZipFile(cargo.wheel) as wheel:
            wheel.extractall(folder)
        base = Path(os.path.commonpath([Path.cwd(), *cargo.import_roots, *(file.parent for file in cargo.files)]))
        mirrors = {_SUITES: base} | {f"{_RENAMED}/{name}": home for name, home in cargo.package_folders.items()}
        stamps = {file: stamp(file) for file in cargo.files}
        for name, local in mirrors.items():
            for file in (file for file in cargo.files if file.is_relative_to(local)):
                copy = folder / name / file.relative_to(local)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(cargo.files[file], copy)
        roots = (f"{_SUITES}/{root.relative_to(base)}" for root in cargo.import_roots)
        return cls(mirrors, (*roots, _RENAMED), stamps)

    def for_task(self, task: Task, timeout_s: float) -> Shipped:
        base = self.mirrors[_SUITES]
        if is_file := sources.is_file(task.source):
            task = task.model_copy(update={"source": str(Path(task.source).relative_to(base))})
        return Shipped(task, is_file, str(Path.cwd().relative_to(base)), self.python_path, timeout_s)

    def unpack(self, returned: Returned, workdir: Path) -> Result:
        """The result with the node's paths turned into this machine's, and its files under `workdir`."""
        places = [(Path(returned.packages, name), local) for name, local in {**self.mirrors, "": _PACKAGES}.items()]
        text = returned.result_json
        for theirs, ours in places:
            text = text.replace(_in_json(theirs), _in_json(ours))
        result = Result.model_validate_json(text)
        for read in returned.reads:
            homes = (
                ours / read.path.relative_to(theirs) for theirs, ours in places if read.path.is_relative_to(theirs)
            )
            if local := next(homes, None):
                result.reads.append(read._replace(path=local, stamp=self.stamps.get(local) or stamp(local)))
        for name, data in returned.files.items():
            path = result.artifacts[name] = workdir / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        return result


def run_shipped(backend: Backend, shipped: Shipped) -> Returned:
    """What a node does for one task."""
    suites = _PACKAGES / _SUITES
    task = shipped.task
    if shipped.is_file:
        task = task.model_copy(update={"source": str(suites / task.source)})
    (suites / shipped.cwd).mkdir(parents=True, exist_ok=True)
    place = Workplace(suites / shipped.cwd, _PACKAGES, tuple(str(_PACKAGES / path) for path in shipped.python_path))
    grant = {cores.VISIBLE: cores.granted_by_ray(task.target, task.lnc)}
    with tempfile.TemporaryDirectory(prefix="trnlab-") as scratch:
        result = _runner(place, shipped.timeout_s).run(backend, task, Path(scratch, "case"), grant)
        files = {name: path.read_bytes() for name, path in result.artifacts.items()}
    _own_files.update(read.path for read in result.reads if not read.path.is_relative_to(_PACKAGES))
    if _own_files and has_arrays(result):
        result.details[UNSEEN] = ", ".join(filter(None, [result.details.get(UNSEEN), "a node's own files"]))
    result.message = scrub(result.message)  # only this node knows its own secrets
    return Returned(result.line(), files, result.reads, str(_PACKAGES))


@lru_cache(maxsize=1)
def _runner(place: Workplace, timeout_s: float) -> Runner:
    """One worker for as long as Ray keeps this process, so that imports are paid once."""
    return Runner(place, timeout_s)


def _in_json(folder: Path) -> str:
    return json.dumps(f"{folder}/".replace("//", "/"), ensure_ascii=False)[1:-1]
