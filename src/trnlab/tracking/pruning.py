"""Free the artifacts of old sweeps, keeping their metrics and all that a baseline needs."""

from __future__ import annotations

import shutil
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from trnlab.cases.result import ESTIMATED_LATENCY, Status
from trnlab.tracking import history, layout
from trnlab.tracking.connection import Connection, require_known_format, tag_is

if TYPE_CHECKING:
    from mlflow.entities import Run
    from mlflow.store.artifact.artifact_repo import ArtifactRepository

_KEPT_OF_SWEEP = {layout.RESULTS, layout.INDEX, layout.PROVENANCE, layout.PINS, layout.SUMMARY}
_KEPT_OF_CASE = {layout.RESULT, layout.FINDINGS, layout.SAMPLES}
_DAY_MS = 86_400_000


@dataclass
class Freed:
    sweeps: int = 0
    files: int = 0
    bytes: int = 0


def prune(connection: Connection, *, keep: int, older_than_days: float, dry_run: bool) -> Freed:
    """Prune the sweeps that are older than the given age and not among the `keep` newest of their backend."""
    freed = Freed()
    with connection.explained():
        connection.require_sweeps()
        old = list(_old_sweeps(connection, keep, older_than_days))
        if old and not dry_run:
            connection.require_writable()
        needed = _baseline_timelines(connection, {run.data.tags[layout.BACKEND] for run in old})
        for sweep in old:
            for case in connection.cases(tag_is(layout.SWEEP_ID, sweep.info.run_id)):
                is_baseline = (sweep.info.run_id, case.data.tags[layout.SERIES]) in needed
                kept = _KEPT_OF_CASE | {layout.TIMELINE} if is_baseline else _KEPT_OF_CASE
                _free(connection.artifacts(case), kept, freed, dry_run)
            _free(connection.artifacts(sweep), _KEPT_OF_SWEEP, freed, dry_run)
            freed.sweeps += 1
            if not dry_run:
                connection.log(sweep.info.run_id, tags={layout.PRUNED: "true"})
        if not dry_run:
            shutil.rmtree(connection.folder / history.CACHE, ignore_errors=True)
    return freed


def _old_sweeps(connection: Connection, keep: int, older_than_days: float) -> Iterator[Run]:
    cutoff = time.time() * 1000 - older_than_days * _DAY_MS
    newer: Counter[str] = Counter()
    for run in connection.sweeps("attributes.status != 'RUNNING'"):
        require_known_format(run)
        backend = run.data.tags[layout.BACKEND]
        if newer[backend] >= keep and run.info.start_time <= cutoff and layout.PRUNED not in run.data.tags:
            yield run
        newer[backend] += 1


def _baseline_timelines(connection: Connection, backends: set[str]) -> set[tuple[str, str]]:
    """A report shows its baseline's timeline. That is the first or the last result at a level, on some branch."""
    first: dict[tuple[object, ...], tuple[str, str]] = {}
    last: dict[tuple[object, ...], tuple[str, str]] = {}
    for backend in backends:
        sweeps = history.earlier_sweeps(connection, backend)
        for series in set().union(*(sweep.points for sweep in sweeps)):
            key = layout.series_key(series)
            for sweep in sweeps:
                point = sweep.points.get(series)
                if point and (point.status == Status.PASSED or series in sweep.acceptances):
                    level = (key, sweep.branch, sweep.dirty, point.values.get(ESTIMATED_LATENCY))
                    last[level] = (sweep.run_id, key)
                    first.setdefault(level, last[level])
    return {*first.values(), *last.values()}


def _free(artifacts: ArtifactRepository, kept: set[str], freed: Freed, dry_run: bool) -> None:
    for entry in artifacts.list_artifacts():
        if entry.path not in kept:
            sizes = list(_sizes(artifacts, entry.path)) if entry.is_dir else [entry.file_size or 0]
            freed.files += len(sizes)
            freed.bytes += sum(sizes)
            if not dry_run:
                artifacts.delete_artifacts(entry.path)


def _sizes(artifacts: ArtifactRepository, folder: str) -> Iterator[int]:
    for entry in artifacts.list_artifacts(folder):
        yield from _sizes(artifacts, entry.path) if entry.is_dir else [entry.file_size or 0]
