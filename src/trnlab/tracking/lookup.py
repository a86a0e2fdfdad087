"""Find a run by what a person types, and read back what was stored with it."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from trnlab.cases.errors import UsageError
from trnlab.cases.result import Result
from trnlab.tracking import identity, layout
from trnlab.tracking.connection import Connection, format_of, tag_is
from trnlab.tracking.journal import with_files
from trnlab.vcs import Kinship

if TYPE_CHECKING:
    from mlflow.entities import Run

_ID_PREFIX = re.compile(r"[0-9a-f]{4,32}")
_SWEEP_NUMBER = re.compile(r"#(\d+)")


class Found(NamedTuple):
    sweep: Run
    case: Run | None
    """Set if it was one case's run that was named."""


def find(connection: Connection, text: str | None) -> Found:
    """A run by its id, a unique start of it, or `#NUMBER`. With no text, this repository's latest sweep."""
    connection.require_sweeps()
    runs = _latest(connection) if text is None else matches(connection, text)
    if not runs:
        wanted = (
            "no sweep yet" if text is None else f"no run {text!r} (give its id, 4 or more of its first digits, or '#N')"
        )
        raise UsageError(f"{connection.label} holds {wanted}")
    if len(runs) > 1:
        raise UsageError(f"{text!r} names more than one run: {', '.join(run.info.run_id for run in runs)}")
    run = runs[0]
    format_of(run)
    if layout.SWEEP_ID in run.data.tags:
        return Found(connection.client.get_run(run.data.tags[layout.SWEEP_ID]), run)
    return Found(run, None)


def _latest(connection: Connection) -> list[Run]:
    for limit in (1, None):
        runs = list(connection.sweeps(limit=limit))
        kin = zip(runs, identity.kinships(connection, runs), strict=True)
        if ours := [run for run, kinship in kin if kinship is not Kinship.FOREIGN]:
            return ours[:1]
    return runs[:1]


def may_name_a_run(text: str) -> bool:
    return any(form.fullmatch(text.strip().lower()) for form in (_ID_PREFIX, _SWEEP_NUMBER))


def matches(connection: Connection, text: str) -> list[Run]:
    text = text.strip().lower()
    if number := _SWEEP_NUMBER.fullmatch(text):
        return list(connection.sweeps(tag_is(layout.SWEEP_NUMBER, number[1]), limit=3))
    if not _ID_PREFIX.fullmatch(text):
        return []
    by_id = f"attributes.run_id LIKE '{text}%'"
    runs = [*connection.sweeps(by_id, limit=3), *connection.cases(by_id, limit=3)]
    return runs or list(connection.sweeps(f"tags.`{layout.JOURNAL_KEY}` LIKE '{text}%'", limit=3))


def results(connection: Connection, sweep: Run) -> Iterator[Result]:
    """A sweep's results. One that was killed has no file of them all, so its cases' runs are read."""
    with tempfile.TemporaryDirectory() as folder:
        if path := connection.download(sweep, layout.RESULTS, Path(folder)):
            with path.open("rb") as file:
                yield from map(Result.model_validate_json, file)
            return
        for case in finished_cases(connection, sweep):
            if path := connection.download(case, layout.RESULT, Path(folder)):
                yield Result.model_validate_json(path.read_bytes())


def results_with_files(connection: Connection, sweep: Run, folder: Path) -> Iterator[Result]:
    for case in finished_cases(connection, sweep):
        files = folder / case.info.run_id
        files.mkdir(parents=True)
        connection.artifacts(case).download_artifacts("", str(files))
        if (files / layout.RESULT).exists():
            yield with_files(Result.model_validate_json((files / layout.RESULT).read_bytes()), files)


def finished_cases(connection: Connection, sweep: Run) -> list[Run]:
    cases = connection.cases(tag_is(layout.SWEEP_ID, sweep.info.run_id), "attributes.status != 'RUNNING'")
    return sorted(cases, key=lambda run: int(run.data.tags[layout.POSITION]))


def case_file(connection: Connection, sweep_id: str, key: str, name: str) -> bytes | None:
    conditions = tag_is(layout.SWEEP_ID, sweep_id), tag_is(layout.SERIES, key)
    case = next(connection.cases(*conditions, limit=1), None)
    return file(connection, case, name) if case else None


def file(connection: Connection, run: Run, name: str) -> bytes | None:
    with tempfile.TemporaryDirectory() as folder:
        path = connection.download(run, name, Path(folder))
        return path.read_bytes() if path else None
