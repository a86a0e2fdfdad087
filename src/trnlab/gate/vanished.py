"""The cases that the baseline had, and this sweep has not."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from trnlab.cases.result import Series, whole_suite
from trnlab.gate.history import Sweep
from trnlab.gate.standing import LATELY


def vanished(current: Sweep, planned: Iterable[Series], earlier: Iterable[Sweep]) -> list[Series]:
    """`earlier` has the best baseline first. A whole suite can vanish only from a sweep of all configured suites."""
    if current.filtered:
        return []
    present = {replace(series, method="") for series in planned}
    whole = [sweep for sweep in earlier if not sweep.filtered and (current.full or not sweep.full)]
    had = set(_latest(whole, [series for series in present if not _is_unlisted(series)], _suite_setup))
    if current.all_suites:
        suites = {series.suite for series in present}
        configured = _latest([sweep for sweep in whole if sweep.all_suites], present, _setup)
        had |= {series for series in configured if series.suite not in suites}
    gone = (series for series in had if replace(series, method="") not in present and not _is_unlisted(series))
    return sorted(gone, key=lambda series: (series.case, series.setup))


def _latest(sweeps: Sequence[Sweep], like: Iterable[Series], kind: Callable[[Series], Hashable]) -> Iterator[Series]:
    """For each kind among `like`, the series of that kind in the first sweep that has any."""
    wanted = set(map(kind, like))
    for sweep in sweeps[:LATELY]:
        if not wanted:
            return
        found = [series for series in sweep.points if kind(series) in wanted]
        wanted -= set(map(kind, found))
        yield from found


def _is_unlisted(series: Series) -> bool:
    return series.case == whole_suite(series.suite)


def _setup(series: Series) -> Hashable:
    return series.backend, series.machine, series.lnc


def _suite_setup(series: Series) -> Hashable:
    return series.suite, _setup(series)
