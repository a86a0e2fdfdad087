"""Carrying the lab and the user's suites to another machine, and results back as if they had been made here."""

from __future__ import annotations

import json
import shutil
import tempfile
import zipfile
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from trnlab.backends.base import Backend
from trnlab.cases import sources
from trnlab.cases.result import Result
from trnlab.cases.task import Task
from trnlab.execution.runner import Runner
from trnlab.execution.workplace import Workplace

if TYPE_CHECKING:
    from trnlab.tracking import Provenance

_SUITES = "trnlab-suites"
_PACKAGES = Path(__file__).parents[2]
"""The folder that holds `trnlab`. On a node it is the shipment itself."""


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
    packages: str
    """Where the shipment lay on the node."""


@dataclass(frozen=True)
class Shipment:
    """A folder with the wheel's packages at its top, so that they hide any trnlab that a node has installed."""

    base: Path
    """The local folder that the shipped suites mirror."""
    python_path: tuple[str, ...]

    @classmethod
    def pack(cls, provenance: Provenance, folder: Path) -> Shipment:
        from trnlab.tracking import layout

        with tempfile.TemporaryDirectory() as scratch:
            provenance.write(Path(scratch))
            with zipfile.ZipFile(next(Path(scratch, layout.WHEEL).glob("*.whl"))) as wheel:
                wheel.extractall(folder)
        base = Path.cwd()
        for name, path in provenance.files.items():
            top, *below = Path(name).parts
            if top == layout.SUITES:
                base = path.parents[len(below) - 1]
                copy = folder.joinpath(_SUITES, *below)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
        return cls(base, tuple(provenance.python_path))

    def for_task(self, task: Task, timeout_s: float) -> Shipped:
        cwd = Path.cwd().relative_to(self.base) if Path.cwd().is_relative_to(self.base) else Path()
        if is_file := sources.is_file(task.source):
            task = task.model_copy(update={"source": str(Path(task.source).relative_to(self.base))})
        return Shipped(task, is_file, str(cwd), self.python_path, timeout_s)

    def unpack(self, returned: Returned, workdir: Path) -> Result:
        """The result with the node's paths turned into this machine's, and its files under `workdir`."""
        text = returned.result_json
        for theirs, ours in ((Path(returned.packages, _SUITES), self.base), (Path(returned.packages), _PACKAGES)):
            text = text.replace(_in_json(theirs), _in_json(ours))
        result = Result.model_validate_json(text)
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
    place = Workplace(suites / shipped.cwd, first_paths=tuple(str(suites / path) for path in shipped.python_path))
    with tempfile.TemporaryDirectory(prefix="trnlab-") as scratch:
        result = _runner(place, shipped.timeout_s).run(backend, task, Path(scratch, "case"))
        files = {name: path.read_bytes() for name, path in result.artifacts.items()}
    return Returned(result.model_dump_json(exclude={"artifacts"}), files, str(_PACKAGES))


@lru_cache(maxsize=1)
def _runner(place: Workplace, timeout_s: float) -> Runner:
    """One worker for as long as Ray keeps this process, so that imports are paid once."""
    return Runner(place, timeout_s)


def _in_json(folder: Path) -> str:
    return json.dumps(f"{folder}/".replace("//", "/"), ensure_ascii=False)[1:-1]
