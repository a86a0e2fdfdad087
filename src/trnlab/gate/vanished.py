"""The cases that the baseline had, and this sweep has not."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from trnlab.cases.result import Series
from trnlab.gate.history import Sweep


def vanished(current: Sweep, planned: Iterable[Series], earlier: Iterable[Sweep]) -> list[Series]:
    """`earlier` has the best baseline first. A whole suite can vanish only from a sweep of all configured suites."""
    if current.filtered:
        return []
    present = {series._replace(method="") for series in planned}
    whole = [sweep for sweep in earlier if not sweep.filtered and (current.full or not sweep.full)]
    had = set(_latest(whole, [series for series in present if not _is_unlisted(series)], _suite_setup))
    if current.all_suites:
        suites = set(map(_suite, present))
        configured = _latest([sweep for sweep in whole if sweep.all_suites], present, _setup)
        had |= {series for series in configured if _suite(series) not in suites}
    return sorted(series for series in had if series._replace(method="") not in present and not _is_unlisted(series))


def _latest(sweeps: Sequence[Sweep], like: Iterable[Series], kind: Callable[[Series], Hashable]) -> Iterator[Series]:
    """For each kind among `like`, the series of that kind in the first sweep that has any."""
    wanted = set(map(kind, like))
    for sweep in sweeps:
        if not wanted:
            return
        found = [series for series in sweep.points if kind(series) in wanted]
        wanted -= set(map(kind, found))
        yield from found


def _is_unlisted(series: Series) -> bool:
    """One skipped result stands for a suite that cannot be imported, whose cases are then unknown."""
    return series.case == f"{_suite(series)}/*"


def _suite(series: Series) -> str:
    return series.case.partition("/")[0]


def _setup(series: Series) -> Hashable:
    return series.backend, series.machine, series.lnc


def _suite_setup(series: Series) -> Hashable:
    return _suite(series), _setup(series)
