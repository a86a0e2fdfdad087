"""The finished trials of searches that have not ended, so that the same command goes on where it was interrupted."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from pydantic import BaseModel, ValidationError

from trnlab.cases.reads import Read, Stamp, stamp
from trnlab.cases.result import Status
from trnlab.cases.space import Point
from trnlab.cases.trials import Trial
from trnlab.files import state_folder

_KEPT_S = 30 * 86400
_EDITED = "edited"


class _Line(BaseModel):
    trial: Trial
    files: dict[str, str]
    """The digests of the files that were read for the first time since the line before."""


class Journal:
    """One search's trials. They hold only while every file that was read for them is as it was."""

    def __init__(self, identity: str, warn: Callable[[str], None]) -> None:
        """`identity` has all else that the trials depend on."""
        self._name = f"{hashlib.sha256(identity.encode(errors='backslashreplace')).hexdigest()[:32]}.jsonl"
        self._warn, self._noted = warn, 0
        self.is_outdated = False
        with suppress(OSError):
            for old in self._path.parent.glob("*.jsonl"):
                if old.stat().st_mtime < time.time() - _KEPT_S:
                    old.unlink()

    @cached_property
    def _path(self) -> Path:
        return state_folder("tuning") / self._name

    def load(self) -> dict[Point, Trial]:
        """Without those that timed out or crashed, which may go better this time."""
        lines, texts = [], []
        with suppress(OSError):
            texts = self._path.read_bytes().splitlines()
        for text in texts:
            with suppress(ValidationError):  # a line that a kill cut short
                lines.append(_Line.model_validate_json(text))
        files = (item for line in lines for item in line.files.items())
        if any(_digest(Path(file), stamp(Path(file))) != digest for file, digest in files):
            self.is_outdated = True
            self.remove()
            return {}
        trials = (line.trial for line in lines)
        return {t.point: t for t in trials if t.simulated.status is not Status.ERROR or t.simulated.findings}

    def add(self, trial: Trial, reads: list[Read]) -> None:
        """`reads` are all of the command's so far."""
        line = _Line(trial=trial, files=_digests(reads[self._noted :]))
        try:
            with self._path.open("a", encoding="utf-8") as file:
                file.write(f"\n{line.model_dump_json()}")
            self._noted = len(reads)
        except OSError as error:
            self._warn(f"An interrupted search could not resume, since its trials cannot be written: {error}")

    def remove(self) -> None:
        with suppress(OSError):
            self._path.unlink()


def _digests(reads: Iterable[Read]) -> dict[str, str]:
    return {str(read.path): _digest(read.path, read.stamp) for read in reads}


@cache
def _digest(path: Path, when_read: Stamp | None) -> str:
    if when_read is None:
        return ""
    if stamp(path) != when_read:
        return _EDITED
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
