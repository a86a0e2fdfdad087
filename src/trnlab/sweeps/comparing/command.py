"""A comparison from its two names to its reports."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

from trnlab.backends.launches import price_stored
from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.cases.result import ESTIMATED_LATENCY, Result
from trnlab.gate.comparison import Change, compare_results
from trnlab.gate.pairing import Pairing, pair_kernels, pair_sweeps
from trnlab.report.comparison import Comparison, Heading
from trnlab.report.console import SweepConsole
from trnlab.report.timelines import timelines
from trnlab.sweeps.comparing import names
from trnlab.sweeps.comparing.names import Named
from trnlab.sweeps.comparing.sides import CompareRequest, Side, Sides
from trnlab.sweeps.edits import Editions
from trnlab.sweeps.options import SweepOptions
from trnlab.sweeps.repricing import Repricer
from trnlab.sweeps.stored import open_store

_NO_SWEEP = "For two kernels there is no stored sweep: add `--in .` to run the working tree."


def compare(a: str, b: str, **given: Any) -> Comparison:
    """The options are those of the command. Nothing is written to the store."""
    return _Comparer(CompareRequest.of(given)).compare(a, b)


class _Comparer:
    def __init__(self, request: CompareRequest) -> None:
        self._request, self._options = request, SweepOptions.of(request)
        self._store = open_store(request.tracking_uri, self._options.settings)
        self._sides = Sides(request, self._options, self._store, SweepConsole(stderr=True))
        self._repricer = Repricer(self._options.costs.table)
        self._priced = cache(lambda sweep, series: self._repricer.repriced(sweep).load(series))

    def compare(self, a: str, b: str) -> Comparison:
        if (within := self._request.within) is not None:
            if (named := names.find_sweep(within, self._store)) is None:
                raise UsageError(f"--in {names.unknown_sweep(within, self._store)}")
            return self._kernels(a, b, *self._sides.get([named]))
        first, second = (names.find_sweep(text, self._store) for text in (a, b))
        if first and second:
            self._refuse_if_also_kernels(first, second, a, b)
            return self._sweeps(*self._sides.get([first, second]))
        latest = self._latest()
        results = list(latest.results.values()) if latest else []
        if latest and all(names.cases_of(text, results) for text in (a, b)):
            return self._kernels(a, b, latest)
        for text, named in ((a, first), (b, second)):
            if not named and not names.cases_of(text, results):
                no_kernel = f"It is also {names.no_kernel(text, results, latest.title)}" if latest else _NO_SWEEP
                raise UsageError(f"{names.unknown_sweep(text, self._store)}. {no_kernel}")
        sweep, kernel = (a, b) if first else (b, a)
        raise UsageError(f"{sweep} is a sweep or a commit, but {kernel} is a kernel: give two of one kind")

    def _latest(self) -> Side | None:
        try:
            run_id, _ = self._store.find(None)
        except UsageError:
            return None
        return self._sides.get([Named("run", run_id)])[0]

    def _refuse_if_also_kernels(self, first: Named, second: Named, a: str, b: str) -> None:
        """Branches are often named as the kernels on them are."""
        if (first.kind, first.text, second.kind, second.text) == ("commit", a, "commit", b):
            with suppress(UnfitEnvironmentError):
                if (latest := self._latest()) and all(names.cases_of(x, [*latest.results.values()]) for x in (a, b)):
                    raise UsageError(
                        f"{a} and {b} name both commits and kernels of {latest.title}: write commit:{a} commit:{b}, "
                        "or add --in with the sweep"
                    )

    def _sweeps(self, a: Side, b: Side) -> Comparison:
        def pair() -> Pairing:
            return pair_sweeps(list(a.results.values()), list(b.results.values()))

        stale = [(old, new) for old, new in pair().pairs if not self._on_one_model(a, old, b, new)[2]]
        for side, results in zip((a, b), zip(*stale, strict=True), strict=False):
            self._sides.renew(side, [r.series for r in results if not self._repricer.is_current(self._today(side, r))])
        between = partial(Editions(self._store, self._options.settings).between, *a.origins[-1:], *b.origins[-1:])
        return self._comparison(a, b, (a.title, b.title), pair(), same_case=True, edits=between)

    def _kernels(self, a: str, b: str, side: Side) -> Comparison:
        pairing = pair_kernels(*names.two_kernels(a, b, list(side.results.values()), side.title))
        return self._comparison(side, side, (a, b), pairing, same_case=False, edits=list)

    def _comparison(
        self, a: Side, b: Side, titles: tuple[str, str], pairing: Pairing, same_case: bool, edits: Callable[[], Any]
    ) -> Comparison:
        if not pairing.pairs:
            has = (f"{title} has {_some(results)}" for title, results in zip(titles, pairing[1:], strict=True))
            what = "no case in common" if same_case else "no cases with the same parameters or arguments"
            raise UsageError(f"{titles[0]} and {titles[1]} have {what}: {', and '.join(has)}")
        changes = []
        for old, new in pairing.pairs:
            old, new, one_model = self._on_one_model(a, old, b, new)
            changes.append(compare_results(old, new, same_case=same_case, one_model=one_model))
        notes = [*dict.fromkeys(filter(None, (a.problem, b.problem))), *self._model_notes(a, b, changes)]
        headings = (Heading(title, side.origins) for title, side in zip(titles, (a, b), strict=True))
        return Comparison(
            next(headings), next(headings), changes, *pairing[1:], notes, partial(self._timelines, a, b), edits
        )

    def _today(self, side: Side, result: Result) -> Result:
        return self._priced(side.sweeps[result.series], result.series) or result

    def _on_one_model(self, a: Side, old: Result, b: Side, new: Result) -> tuple[Result, Result, bool]:
        """Under today's model if both can be priced again, and else as they were stored."""
        priced = self._today(a, old), self._today(b, new)
        if all(map(self._repricer.is_current, priced)):
            return *priced, True
        are_estimates = all(ESTIMATED_LATENCY in result.metrics for result in (old, new))
        return old, new, old.model_version == new.model_version or not are_estimates

    def _model_notes(self, a: Side, b: Side, changes: Sequence[Change]) -> list[str]:
        estimated = [change for change in changes if change.clock == ESTIMATED_LATENCY]
        sides = [(side, result) for change in estimated for side, result in ((a, change.a), (b, change.b))]
        notes = []
        if any(side.results[result.series].model_version != result.model_version for side, result in sides):
            notes.append("Estimates of another timing model were made again from their traces, so they have changed.")
        if old := sorted({result.model_version for _, result in sides if not self._repricer.is_current(result)}):
            notes.append(f"Both sides have estimates of timing model {', '.join(old)}, which is not today's.")
        return notes

    def _timelines(self, a: Side, b: Side, change: Change) -> dict[str, Any] | None:
        old, new = (
            price_stored(result, partial(side.sweeps[result.series].file, result.series), self._options.costs.table)
            for side, result in ((a, change.a), (b, change.b))
        )
        return timelines({"A": old, "B": new}) if old and new else None


def _some(results: Sequence[Result]) -> str:
    if not results:
        return "none of the chosen cases"
    first, *others = (f"{result.case} at LNC {result.lnc}" for result in results)
    return first + f" and {len(others):,} more" * bool(others)
