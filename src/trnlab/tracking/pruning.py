"""Free the artifacts of old sweeps and searches, keeping their metrics and all that a baseline needs."""

from __future__ import annotations

import json
import re
import time
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from trnlab.cases.result import ESTIMATED_LATENCY, TRACES, Series, Status
from trnlab.gate import Sweep
from trnlab.tracking import history, identity, layout, lookup, searches
from trnlab.tracking.connection import Connection, format_of, tag_is

if TYPE_CHECKING:
    from mlflow.entities import Run
    from mlflow.store.artifact.artifact_repo import ArtifactRepository

_KEPT_OF_SWEEP = {layout.RESULTS, layout.INDEX, layout.PROVENANCE, layout.PINS, layout.SUMMARY, layout.MANIFEST}
_KEPT_OF_CASE = {layout.RESULT, layout.FINDINGS, layout.SAMPLES}
_KEPT_OF_LEVEL = {*_KEPT_OF_CASE, layout.TIMELINE, TRACES}
_DAY_MS = 86_400_000
_FORMAT_1_SWEEP = ("wheel/trnlab-*.whl", "suites/*", layout.REPORT)
_FORMAT_1_CASE = (
    *("timeline.json", "timeline.png", "stdout.txt", "stderr.txt", "mismatch.npz", "*/*.neff", "*/*.ntff"),
    *("*/output.log", "*/log-neuron-cc.txt", "*/summary.json", "*/explorer.log", "*/*.pftrace"),
    *("*launch-*-samples-us.json", "*launch-*-device-and-simulator.npz"),
)
"""Format 1 kept no manifest, nor does a sweep that broke off, so their files are known by their names."""

InUse = Callable[[Sequence[Sweep]], Set[str]]
"""Of a backend's history, the runs that still serve as a baseline."""


@dataclass
class Freed:
    sweeps: int = 0
    searches: int = 0
    files: int = 0
    bytes: int = 0
    baselines: int = 0
    """The old sweeps that were left whole."""


def prune(connection: Connection, in_use: InUse, *, keep: int, older_than_days: float, dry_run: bool) -> Freed:
    """Prune this repository's sweeps that are older than the given age and not among their backend's newest.

    The searches of `trnlab tune` count as one more backend's.
    """
    freed, cutoff = Freed(), time.time() * 1000 - older_than_days * _DAY_MS
    with connection.explained():
        if not (tuned := searches.our_ended_searches(connection)):
            connection.require_sweeps()
        old = list(_old_sweeps(connection, keep, cutoff)) if connection.exists() else []
        old_searches = [run for run in tuned[keep:] if _is_due(run, cutoff)]
        if (old or old_searches) and not dry_run:
            connection.require_writable()
        for run in old_searches:
            _prune_search(connection, run, freed, dry_run)
        for backend in dict.fromkeys(run.data.tags[layout.BACKEND] for run in old):
            sweeps = history.earlier_sweeps(connection, backend)
            whole, levels = in_use(sweeps), _ends_of_levels(sweeps)
            for run in (run for run in old if run.data.tags[layout.BACKEND] == backend):
                if run.info.run_id in whole:
                    freed.baselines += 1
                else:
                    _prune_sweep(connection, run, levels, freed, dry_run)
        if not dry_run:
            _empty_cache(connection)
    return freed


def our_ended_sweeps(connection: Connection) -> list[Run]:
    """This repository's sweeps that are no longer running."""
    return identity.ours(connection, list(connection.sweeps("attributes.status != 'RUNNING'")))


def _old_sweeps(connection: Connection, keep: int, cutoff: float) -> Iterator[Run]:
    newer: Counter[str] = Counter()
    for run in our_ended_sweeps(connection):
        backend = run.data.tags[layout.BACKEND]
        if newer[backend] >= keep and _is_due(run, cutoff):
            yield run
        newer[backend] += 1


def _is_due(run: Run, cutoff: float) -> bool:
    return run.info.start_time <= cutoff and layout.PRUNED not in run.data.tags


def _ends_of_levels(sweeps: Sequence[Sweep]) -> set[tuple[str, Series]]:
    """The first and the last result at each level on each branch, and the accepted ones.

    A report shows their timelines, and a new timing model prices their traces again.
    """
    first: dict[tuple[object, ...], tuple[str, Series]] = {}
    last: dict[tuple[object, ...], tuple[str, Series]] = {}
    for sweep in sweeps:
        for series, point in sweep.points.items():
            if point.status == Status.PASSED or series in sweep.acceptances:
                accepted_in = point.accepted_in or (sweep.run_id if point.flagged else None)
                work = point.values.get(ESTIMATED_LATENCY), point.trace_digest, accepted_in
                level = (series, sweep.branch, sweep.dirty, *work)
                last[level] = (sweep.run_id, series)
                first.setdefault(level, last[level])
    return {*first.values(), *last.values()}


def _prune_sweep(
    connection: Connection, sweep: Run, levels: Set[tuple[str, Series]], freed: Freed, dry_run: bool
) -> None:
    run_id, run_format = sweep.info.run_id, format_of(sweep)
    written = _Written(connection, sweep)
    results = lookup.results(connection, sweep)
    needed = {layout.stored_key(result, run_format) for result in results if (run_id, result.series) in levels}
    for case in connection.cases(tag_is(layout.SWEEP_ID, run_id)):
        kept = _KEPT_OF_LEVEL if case.data.tags[layout.SERIES] in needed else _KEPT_OF_CASE
        _free(connection.artifacts(case), written.of_case(case), kept, freed, dry_run)
    _free(connection.artifacts(sweep), written.of_sweep(), _KEPT_OF_SWEEP, freed, dry_run)
    freed.sweeps += 1
    if not dry_run:
        connection.log(run_id, tags={layout.PRUNED: "true"})


def _prune_search(connection: Connection, search: Run, freed: Freed, dry_run: bool) -> None:
    _free(connection.artifacts(search), {searches.PLOTS}, set(), freed, dry_run)
    freed.searches += 1
    if not dry_run:
        connection.log(search.info.run_id, tags={layout.PRUNED: "true"})


def has_users_files(connection: Connection, sweep: Run, cases: Sequence[Run]) -> bool:
    """Whether any of these runs has a file that trnlab did not write."""
    written = _Written(connection, sweep)
    runs = [(sweep, written.of_sweep(), _KEPT_OF_SWEEP), *((run, written.of_case(run), _KEPT_OF_CASE) for run in cases)]
    return any(
        name not in ours and name not in always
        for run, ours, always in runs
        for name, _ in _sizes(connection.artifacts(run), None)
    )


class _Written:
    """The names of the files that trnlab gave to a sweep's runs."""

    def __init__(self, connection: Connection, sweep: Run) -> None:
        manifest = lookup.file(connection, sweep, layout.MANIFEST) if format_of(sweep) > 1 else None
        self._listed = json.loads(manifest or "null")

    def of_sweep(self) -> Container[str]:
        return set(self._listed["sweep"]) if self._listed else _Patterns(_FORMAT_1_SWEEP)

    def of_case(self, case: Run) -> Container[str]:
        if self._listed:
            return set(self._listed["cases"].get(case.data.tags[layout.POSITION], ()))
        return _Patterns((*_FORMAT_1_CASE, f"{TRACES}/*.trace"))


@dataclass(frozen=True)
class _Patterns:
    patterns: Sequence[str]

    def __contains__(self, name: object) -> bool:
        return any(fnmatchcase(str(name), pattern) for pattern in self.patterns)


def _free(artifacts: ArtifactRepository, ours: Container[str], kept: Set[str], freed: Freed, dry_run: bool) -> None:
    for entry in artifacts.list_artifacts():
        if entry.path not in kept:
            files = dict(_sizes(artifacts, entry.path)) if entry.is_dir else {entry.path: entry.file_size or 0}
            doomed = {name: size for name, size in files.items() if name in ours}
            freed.files += len(doomed)
            freed.bytes += sum(doomed.values())
            if doomed and not dry_run:
                for name in [entry.path] if doomed == files else doomed:
                    artifacts.delete_artifacts(name)


def _sizes(artifacts: ArtifactRepository, folder: str | None) -> Iterator[tuple[str, int]]:
    for entry in artifacts.list_artifacts(folder):
        yield from _sizes(artifacts, entry.path) if entry.is_dir else [(entry.path, entry.file_size or 0)]


def _empty_cache(connection: Connection) -> None:
    """The store's folder may be one of the user's, with a `cache` of its own."""
    for folder in (connection.folder / history.CACHE).glob("*"):
        if re.fullmatch("[0-9a-f]{32}", folder.name) and folder.is_dir():
            for name in (layout.INDEX, layout.RESULTS):
                (folder / name).unlink(missing_ok=True)
            with suppress(OSError):
                folder.rmdir()
