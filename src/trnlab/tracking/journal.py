"""A sweep's results on the local disk, from the moment each finishes until the store has them all."""

from __future__ import annotations

import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath
from typing import Self

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from trnlab.cases.reads import UNSEEN
from trnlab.cases.result import Result
from trnlab.files import write_atomically
from trnlab.privacy.redaction import Redactor
from trnlab.tracking import embedded, layout, library
from trnlab.tracking.connection import Connection, now_ms
from trnlab.tracking.provenance import Provenance

FOLDER = "journal"


class State(BaseModel):
    """How far the sweep got."""

    format: int = layout.FORMAT
    started_ms: int
    store: str = ""
    """The tracking URI without credentials, unless the store is embedded."""
    database: str = ""
    """The name of the embedded store's file. It lies beside the journals, wherever the folder is moved."""
    experiment: str
    run_id: str = ""
    gated: bool = False
    """Whether the results were held against their baseline."""
    finished: bool = False


class Journal:
    """One folder per sweep. Its owner holds its lock, which the system frees if the owner is killed."""

    def __init__(self, folder: Path, redactor: Redactor | None = None) -> None:
        self.folder = folder
        self.key = folder.name
        self.artifacts = folder / "sweep"
        """What becomes the artifacts of the sweep's run."""
        self._results = self.artifacts / layout.RESULTS
        self._state = folder / "state.json"
        self._lock = FileLock(folder / "lock", thread_local=False)
        self._redactor = redactor or Redactor()

    @classmethod
    def create(cls, connection: Connection, provenance: Provenance, redactor: Redactor | None = None) -> Self:
        where = {"database": connection.database.name} if connection.database else {"store": connection.label}
        state = State.model_validate({"started_ms": now_ms(), "experiment": connection.experiment, **where})
        journal = cls(connection.folder / FOLDER / uuid.uuid4().hex, redactor)
        try:
            with journal.explained():
                embedded.make_folder(connection.folder)
                journal.folder.mkdir(parents=True)
                journal._lock.acquire()
                provenance.write(journal.artifacts)
                journal._results.touch()
                journal._save(state)
        except BaseException:
            journal.remove()
            raise
        return journal

    @classmethod
    def all(cls, parent: Path, on_damage: Callable[[str], None] = lambda problem: None) -> list[Self]:
        """The sound journals under a store's folder, oldest first."""
        started = {}
        for path in (parent / FOLDER).glob("*/state.json"):
            journal = cls(path.parent)
            try:
                state = journal.state
            except FileNotFoundError:  # its sweep has just ended
                continue
            except (ValidationError, OSError):
                on_damage(
                    f"the journal {journal.folder} is damaged: its {path.name} cannot be read; delete that folder"
                )
                continue
            if state.format > layout.FORMAT:
                on_damage(f"the journal {journal.folder} is in format {state.format}; upgrade trnlab to upload it")
            else:
                started[journal] = state.started_ms
        return sorted(started, key=started.__getitem__)

    def explained(self) -> AbstractContextManager[None]:
        return library.explained(f"the journal {self.folder}")

    def claim(self) -> bool:
        """Become the owner, unless a running sweep or another upload is."""
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            return False
        if not self._state.exists():  # the last owner finished the job
            self.remove()
        return self._state.exists()

    def release(self) -> None:
        self._lock.release()

    def remove(self) -> None:
        """The state goes first, so that a half-removed journal is never taken for a short sweep."""
        if self.folder.is_dir():
            self._state.unlink(missing_ok=True)
            shutil.rmtree(self.folder, ignore_errors=True)
        self.release()

    @property
    def state(self) -> State:
        return State.model_validate_json(self._state.read_bytes())

    def update(self, **changes: object) -> None:
        self._save(self.state.model_copy(update=changes))

    @property
    def provenance(self) -> Provenance:
        return Provenance.model_validate_json((self.artifacts / layout.PROVENANCE).read_bytes())

    def append(self, result: Result, position: int) -> Result:
        """Keep the result and copies of its files, as far as they may be stored. Returns it as it is stored."""
        folder, unseen = self.files(position), result.details.get(UNSEEN, "")
        refusals = (
            (name, self._redactor.copy(path, folder / stored_name(name), unseen))
            for name, path in result.artifacts.items()
        )
        if left_out := [f"{name} is not stored: {reason}" for name, reason in refusals if reason]:
            notes = "; ".join(filter(None, [result.details.get("not_stored"), *left_out]))
            result = result.model_copy(update={"details": result.details | {"not_stored": notes}})
        stored = self._redactor.result(result)
        with self._results.open("ab") as file:
            file.write(stored.line().encode())
            file.flush()
            os.fsync(file.fileno())
        return stored

    def rewrite(self, results: Iterable[Result]) -> None:
        """Replace the results, one for one."""
        write_atomically(self._results, (self._redactor.result(result).line() for result in results))

    def write_artifact(self, name: str, text: str) -> None:
        write_atomically(self.artifacts / name, [self._redactor.text(text)])

    def write_manifest(self) -> None:
        """List what trnlab gives to the sweep's run and to each case's, since `prune` may delete nothing else."""
        cases = {folder.name: _names_in(folder) for folder in (self.folder / "cases").glob("*")}
        manifest = json.dumps({"sweep": _names_in(self.artifacts), "cases": cases})
        write_atomically(self.artifacts / layout.MANIFEST, [manifest])

    def files(self, position: int) -> Path:
        """What becomes the artifacts of a case's run."""
        return self.folder / "cases" / str(position)

    def read(self, offset: int = 0) -> Iterator[tuple[Result, int]]:
        """The results from a byte offset on, each with the offset of the next."""
        with self._results.open("rb") as file:
            file.seek(offset)
            for line in file:
                if not line.endswith(b"\n"):  # still being written, or cut short by a kill or a full disk
                    return
                offset += len(line)
                yield Result.model_validate_json(line), offset

    def results(self) -> Iterator[Result]:
        """The results, with their artifacts pointing at the journal's copies."""
        for position, (result, _) in enumerate(self.read()):
            yield with_files(result, self.files(position))

    def _save(self, state: State) -> None:
        write_atomically(self._state, [state.model_dump_json()])


def with_files(result: Result, folder: Path) -> Result:
    """The result with the files in `folder` as its artifacts, except those that are made from the result itself."""
    derived = (layout.RESULT, layout.FINDINGS, layout.SAMPLES)
    files = {name: folder / name for name in _names_in(folder) if name not in derived}
    return result.model_copy(update={"artifacts": files})


def _names_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def stored_name(name: str) -> str:
    """An artifact's name as a path that stays in its folder and needs no escaping in a URL."""
    return "/".join(layout.key(part) for part in PurePosixPath(name).parts)
