"""The one line that sums a sweep up, wherever it is shown."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from trnlab.cases.result import Result, Status

_STATUSES = {
    "regressed": "regressed",
    "failed": "failed",
    "error": "could not run",
    "passed": "passed",
    "unchecked": "estimated but not checked",
    "skipped": "skipped",
}
_MOVES = {"accepted": "accepted", "improved": "improved", "open": "with an open regression in the baseline"}
_REASONS = {
    "new": "new",
    "no-runs": "with no baseline yet",
    "other-inputs": "with arguments of another shape or type",
    "smaller-output": "with a smaller output",
    "other-model": "with a baseline from another timing model",
    "did-not-pass": "that did not pass in the baseline",
    "no-store": "for want of the store",
    "no-track": "because of --no-track",
    "no-figure": "with no figure to gate",
    **{name: _STATUSES[name] for name in ("failed", "error", "skipped")},
}


class Headline:
    """Counts results in constant memory. Its text is such as `8 passed; 6 compared, 2 not compared (2 new)`."""

    def __init__(self, results: Iterable[Result] = (), tracked: bool = True) -> None:
        self._tracked = tracked
        self.statuses: Counter[str] = Counter()
        self.compared = 0
        self.not_compared: Counter[str] = Counter()
        """By reason."""
        self._moved: Counter[str] = Counter()
        self._is_waived = False
        for result in results:
            self.add(result)

    def add(self, result: Result) -> None:
        passed = result.status is Status.PASSED
        self.statuses["unchecked" if passed and not result.checked else result.status.value] += 1
        outcomes = {verdict.outcome for verdict in result.verdicts}
        if result.status is not Status.REGRESSED:
            self._moved.update([name for name in ("accepted", "improved") if name in outcomes][:1])
        self._moved["open"] += any(verdict.open_pct for verdict in result.verdicts)
        if reason := _why_not_compared(result) if self._tracked else "no-track":
            self.not_compared[reason] += 1
            self._is_waived |= any(verdict.accepted_in for verdict in result.verdicts if verdict.reason)
        else:
            self.compared += 1

    @property
    def missed_every_baseline(self) -> bool:
        """Whether there were figures to compare, and none was, and nobody has accepted that."""
        return not (self.compared or self._is_waived) and not self.not_compared.keys() <= {"no-figure", *_STATUSES}

    @property
    def reasons(self) -> str:
        return _listed(self.not_compared, _REASONS)

    def __str__(self) -> str:
        if not self.statuses:
            return "no results"
        moved = _listed(self._moved, _MOVES)
        return (
            f"{_listed(self.statuses, _STATUSES)}; {self.compared:,} compared{moved and f' ({moved})'}, "
            f"{self.not_compared.total():,} not compared{self.reasons and f' ({self.reasons})'}"
        )


def _why_not_compared(result: Result) -> str:
    """A result counts as compared only if all of its figures were, or one regressed."""
    if result.status is not Status.PASSED:
        return "" if result.status is Status.REGRESSED or result.verdicts else result.status.value
    missed = (verdict for verdict in result.verdicts if verdict.outcome in ("new", "no-baseline"))
    reasons = (verdict.reason or ("new" if verdict.outcome == "new" else "no-runs") for verdict in missed)
    return next(reasons, "") if result.verdicts else "no-figure"


def _listed(counts: Counter[str], words: dict[str, str]) -> str:
    return ", ".join(f"{counts[name]:,} {text}" for name, text in words.items() if counts[name])
