"""Earlier sweeps as the gate sees them. Only the cases that are asked for are loaded, and those are kept on disk."""

from __future__ import annotations

import json
import sqlite3
import tempfile
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from trnlab.cases.errors import UnfitEnvironmentError
from trnlab.cases.result import Result, Series, whole_suite
from trnlab.gate import Point, Sweep
from trnlab.privacy.secrets import MASK
from trnlab.tracking import embedded, identity, index, layout, lookup
from trnlab.tracking.connection import Connection, format_of, tag_is
from trnlab.vcs import Kinship

if TYPE_CHECKING:
    from mlflow.entities import Run

T = TypeVar("T")
Choose = Callable[[list[Sweep]], Iterable[Sweep]]
"""Picks the sweeps that are worth loading, from ones that have no results yet."""

CACHE = "cache"
_DOWNLOADS_AT_ONCE = 4


def earlier_sweeps(
    connection: Connection, backend: str, choose: Choose = list, cases: Collection[str] | None = None
) -> list[Sweep]:
    """This repository's complete sweeps of a backend, oldest first, without trials of another SDK.

    `cases` are the ids that will be looked up; with None, any may be.
    """
    found = connection.sweeps(tag_is(layout.COMPLETE, "true"), tag_is(layout.BACKEND, backend))
    ours = _ours(connection, found)
    chosen = set(choose(list(ours)))
    kept = {sweep: run for sweep, run in ours.items() if sweep in chosen or identity.acceptances(run)}
    return _Archive(connection, kept, cases).sweeps()


def judged_sweeps(connection: Connection, runs: Iterable[Run]) -> list[Sweep]:
    """Those of all backends, with the interrupted ones that the store has whole. Their points are read when needed."""
    closed = (run for run in runs if layout.CASES in run.data.metrics)
    return _Archive(connection, _ours(connection, closed), ()).sweeps()


def _ours(connection: Connection, newest_first: Iterable[Run]) -> dict[Sweep, Run]:
    runs = [run for run in newest_first if run.data.tags.get(layout.TRIAL) != "true"][::-1]
    kin = zip(runs, identity.kinships(connection, runs), strict=True)
    return {_header(run, kinship is not Kinship.UNKNOWN): run for run, kinship in kin if kinship is not Kinship.FOREIGN}


def one_sweep(connection: Connection, run: Run) -> Sweep:
    return _Archive(connection, {_header(run, True): run}, None).sweeps()[0]


def _header(run: Run, related: bool) -> Sweep:
    format_of(run)
    return replace(identity.of_run(run), related=related)


class _Archive:
    """The points of many sweeps, in a temporary database that is read one series at a time."""

    def __init__(self, connection: Connection, runs: Mapping[Sweep, Run], cases: Collection[str] | None) -> None:
        self._connection = connection
        self._headers, self._runs = list(runs), list(runs.values())
        self._unreachable = False
        self.rows_of = lru_cache(maxsize=16)(self._rows_of)
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.execute(
            "CREATE TABLE points (series, sweep, key, offset, point, PRIMARY KEY (series, sweep)) WITHOUT ROWID"
        )
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
            self._indexes = list(pool.map(partial(self._file, name=layout.INDEX), self._runs))
        self._cases = None if cases is None else {*cases, *(whole_suite(case.partition("/")[0]) for case in cases)}
        self._suites: set[str] = set()
        self._load_cases()

    def sweeps(self) -> list[Sweep]:
        return [
            replace(
                header,
                points=_Points(self, number),
                acceptances=self._by_series(number, identity.acceptances(self._runs[number])),
                notes=self._by_series(number, identity.notes(self._runs[number])),
                load=partial(self._surviving_outage, self._result, number),
                file=partial(self._surviving_outage, self._artifact, number),
            )
            for number, header in enumerate(self._headers)
        ]

    def rows(self, number: int, wanted: Callable[[str], bool] = bool) -> Iterator[index.Row]:
        run = self._runs[number]
        return index.read(self._indexes[number], partial(self._file, run, layout.RESULTS), format_of(run), wanted)

    def _load_cases(self) -> None:
        """With the ids that they had before. A masked id may stand for any of them."""
        if self._cases is None:
            self._load(bool)
            return
        cases = self._cases
        while cases:
            heads = set(map(index.head, cases))
            self._load(lambda head: head in heads or MASK in head)  # noqa: B023
            query = "SELECT DISTINCT value FROM points, json_each(point, ?)"
            named = self._database.execute(query, (f"$[{Point._fields.index('formerly')}]",))
            cases = {case for (case,) in named} - self._cases
            self._cases |= cases

    def _load(self, wanted: Callable[[str], bool]) -> None:
        for number in range(len(self._runs)):
            rows = ((_name(row.series), number, row.key, row.offset, row.point) for row in self.rows(number, wanted))
            self._database.executemany("INSERT OR REPLACE INTO points VALUES (?, ?, ?, ?, ?)", rows)

    def _rows_of(self, series: Series) -> dict[int, tuple[str, int, Point]]:
        """A case that nobody announced has just been renamed, as others of its suite probably have."""
        if self._cases is not None and series.case not in self._cases and series.suite not in self._suites:
            self._suites.add(series.suite)
            start = index.head(f"{series.suite}/")
            self._load(lambda head: head.startswith(start))
        rows = self._database.execute("SELECT sweep, key, offset, point FROM points WHERE series = ?", (_name(series),))
        return {sweep: (key, offset, Point(*json.loads(point))) for sweep, key, offset, point in rows}

    def _by_series(self, number: int, by_key: Mapping[str, T]) -> dict[Series, T]:
        return {row.series: by_key[row.key] for row in self.rows(number) if row.key in by_key} if by_key else {}

    def _surviving_outage(self, fetch: Callable[..., T], number: int, series: Series, *more: Any) -> T | None:
        """The gate mostly explains verdicts with these, so an outage costs the explanation and not the sweep."""
        row = self.rows_of(series).get(number)
        if row is None or self._unreachable:
            return None
        try:
            with self._connection.explained():
                return fetch(self._runs[number], *row[:2], *more)
        except UnfitEnvironmentError:
            self._unreachable = True
            return None

    def _result(self, run: Run, key: str, offset: int) -> Result:
        with self._file(run, layout.RESULTS).open("rb") as file:
            file.seek(offset)
            return Result.model_validate_json(file.readline())

    def _artifact(self, run: Run, key: str, offset: int, name: str) -> bytes | None:
        return lookup.case_file(self._connection, run.info.run_id, key, name)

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
        return self._archive.rows_of(series)[self._number][2]

    def __iter__(self) -> Iterator[Series]:
        return (row.series for row in self._archive.rows(self._number))

    def __len__(self) -> int:
        return len(set(iter(self)))

    def items(self) -> Any:
        """Straight from the sweep's own index, so that no other sweep's is read."""
        return {row.series: _point(row.point) for row in self._archive.rows(self._number)}.items()


@lru_cache(maxsize=1 << 13)
def _point(text: str) -> Point:
    """Most estimates are the same from one sweep to the next."""
    return Point(*json.loads(text))


def _name(series: Series) -> str:
    return f"{series.digest}{series.setup}"
