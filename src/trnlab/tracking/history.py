"""Earlier sweeps as the gate sees them, read from one small index each and kept on disk rather than in memory."""

from __future__ import annotations

import json
import sqlite3
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from trnlab.cases.errors import UnfitEnvironmentError
from trnlab.cases.result import Result, Series
from trnlab.gate import Acceptance, Point, Sweep
from trnlab.tracking import embedded, layout
from trnlab.tracking.connection import Connection, require_known_format, tag_is
from trnlab.tracking.provenance import Provenance

if TYPE_CHECKING:
    from mlflow.entities import Run

DEPTH = 1000
"""How many of a backend's newest sweeps the gate sees."""
CACHE = "cache"
_DOWNLOADS_AT_ONCE = 4
_FLAGS = {"full": "full", "filtered": "keyword", "all_suites": "all_suites", "chose_baseline": "baseline"}
"""A sweep's flags, and the options that set them."""


def identity(provenance: Provenance) -> str:
    """What the gate needs to know of a sweep, short enough for a tag, so that one search brings it for all."""
    facts = provenance.model_dump(include={"commit", "branch", "dirty", "commit_time", "seed"})
    versions = {name: layout.value(version, 300) for name, version in provenance.versions.items()}
    flags = {name: bool(provenance.options.get(option)) for name, option in _FLAGS.items()}
    return json.dumps({**facts, **flags, "versions": versions})


def as_sweep(identity: str, run_id: str, started_ms: int) -> Sweep:
    """A sweep as the gate sees it, without its results."""
    return Sweep(run_id=run_id, time=started_ms / 1000, **json.loads(identity))


def acceptances(run: Run) -> dict[str, Acceptance]:
    """Those of a sweep, by series key."""
    return {
        name.removeprefix(layout.ACCEPTED): Acceptance(**json.loads(text))
        for name, text in run.data.tags.items()
        if name.startswith(layout.ACCEPTED)
    }


def write_index(results: Path, index: Path) -> None:
    """A line with the fields' names, then one per result: series key, byte offset, series and point."""
    with index.open("w", encoding="utf-8") as file:
        file.write(json.dumps(Point._fields) + "\n")
        file.writelines("\t".join(row) + "\n" for row in _rows_of_results(results))


def earlier_sweeps(connection: Connection, backend: str) -> list[Sweep]:
    """The complete sweeps of a backend, oldest first, without trials of another SDK."""
    runs = connection.sweeps(tag_is(layout.COMPLETE, "true"), tag_is(layout.BACKEND, backend), limit=DEPTH)
    return load(connection, [run for run in runs if run.data.tags.get(layout.TRIAL) != "true"][::-1])


def load(connection: Connection, runs: list[Run]) -> list[Sweep]:
    for run in runs:
        require_known_format(run)
    archive = _Archive(connection, runs)
    return [archive.sweep(number) for number in range(len(runs))]


class _Archive:
    """The points of many sweeps, in a temporary database that is read one series at a time."""

    def __init__(self, connection: Connection, runs: list[Run]) -> None:
        self._connection = connection
        self._runs = runs
        self._unreachable = False
        self.rows_of = lru_cache(maxsize=16)(self._rows_of)
        self.database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self.database.close)
        self.database.execute("CREATE TABLE points (sweep, key, offset INTEGER, series, point)")
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
            indexes = list(pool.map(partial(self._file, name=layout.INDEX), runs))
        for number, index in enumerate(indexes):
            rows = ((number, *row) for row in self._rows_of_index(index, runs[number]))
            self.database.executemany("INSERT INTO points VALUES (?, ?, ?, ?, ?)", rows)
        self.database.execute("CREATE INDEX by_key ON points (key)")
        self.database.execute("CREATE INDEX by_sweep ON points (sweep)")

    def sweep(self, number: int) -> Sweep:
        run = self._runs[number]
        return Sweep(
            run_id=run.info.run_id,
            time=run.info.start_time / 1000,
            complete=run.data.tags[layout.COMPLETE] == "true",
            points=_Points(self, number),
            acceptances=dict(self._acceptances(number)),
            load=partial(self._result, number),
            **json.loads(run.data.tags[layout.IDENTITY]),
        )

    def _rows_of(self, series: Series) -> dict[int, tuple[int, Point]]:
        query = "SELECT sweep, offset, point FROM points WHERE key = ?"
        rows = self.database.execute(query, (layout.series_key(series),))
        return {sweep: (offset, Point(*json.loads(point))) for sweep, offset, point in rows}

    def _acceptances(self, number: int) -> Iterator[tuple[Series, Acceptance]]:
        query = "SELECT series FROM points INDEXED BY by_key WHERE key = ? AND sweep = ?"
        for key, acceptance in acceptances(self._runs[number]).items():
            for (series,) in self.database.execute(query, (key, number)):
                yield Series(*json.loads(series)), acceptance

    def _result(self, number: int, series: Series) -> Result | None:
        """The gate explains a verdict with this, so an outage costs the explanation and not the verdict."""
        row = self.rows_of(series).get(number)
        if row is None or self._unreachable:
            return None
        try:
            with self._connection.explained(), self._file(self._runs[number], layout.RESULTS).open("rb") as file:
                file.seek(row[0])
                return Result.model_validate_json(file.readline())
        except UnfitEnvironmentError:
            self._unreachable = True
            return None

    def _rows_of_index(self, index: Path, run: Run) -> Iterator[Iterable[str]]:
        with index.open(encoding="utf-8") as file:
            if tuple(json.loads(file.readline())) == Point._fields:
                yield from (line.split("\t") for line in file)
            else:  # written by a release whose gate looked at other things
                yield from _rows_of_results(self._file(run, layout.RESULTS))

    def _file(self, run: Run, name: str) -> Path:
        """A finished sweep's files never change, so those of a server are fetched once."""
        connection = self._connection
        if connection.database and (folder := embedded.local_folder(run.info.artifact_uri)):
            path = folder / name
        else:
            path = connection.folder / CACHE / run.info.run_id / name
            if not path.exists():
                embedded.make_folder(connection.folder)
                path.parent.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=path.parent) as draft:
                    if fetched := connection.download(run, name, Path(draft)):
                        fetched.replace(path)
        if not path.exists():
            raise UnfitEnvironmentError(
                f"the store {connection.label} is damaged: sweep {run.info.run_id} has lost its {name}; "
                "restore its artifacts, or delete that run in the UI"
            )
        return path


class _Points(Mapping[Series, Point]):
    """One sweep's view of the archive."""

    def __init__(self, archive: _Archive, number: int) -> None:
        self._archive = archive
        self._number = number

    def __getitem__(self, series: Series) -> Point:
        return self._archive.rows_of(series)[self._number][1]

    def __iter__(self) -> Iterator[Series]:
        return (Series(*json.loads(series)) for (series,) in self._select("DISTINCT series"))

    def __len__(self) -> int:
        return self._select("count(DISTINCT key)").fetchone()[0]

    def _select(self, what: str) -> sqlite3.Cursor:
        return self._archive.database.execute(f"SELECT {what} FROM points WHERE sweep = ?", (self._number,))


def _rows_of_results(results: Path) -> Iterator[tuple[str, str, str, str]]:
    offset = 0
    with results.open("rb") as file:
        for line in file:
            result = Result.model_validate_json(line)
            yield layout.series_key(result.series), str(offset), json.dumps(result.series), json.dumps(Point.of(result))
            offset += len(line)
