"""How an acceptance restarts a level, and how it follows the accepted code until that reaches the baseline."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from trnlab.cases.result import Result, Status
from trnlab.gate import blame
from trnlab.gate.baselines import Baselines, Names, same_inputs, same_model
from trnlab.gate.history import ERROR, Reading, Sweep
from trnlab.gate.lineage import Lineage


def restarts(readings: Sequence[Reading]) -> list[int]:
    """The positions at which an acceptance first entered the history."""
    first: dict[str, int] = {}
    for index, reading in enumerate(readings):
        if reading.point.flagged and (run_id := reading.accepted_in):
            first.setdefault(run_id, index)
    return list(first.values())


def since_restart(readings: Sequence[Reading]) -> Sequence[Reading]:
    return readings[max(restarts(readings), default=0) :]


class Acceptances:
    """The accepted regressions that the baseline does not hold yet."""

    def __init__(self, baselines: Baselines, lineage: Lineage | None) -> None:
        self._baselines = baselines
        self._lineage = lineage or Lineage({})
        self._accepting = [sweep for sweep in reversed(baselines.earlier) if sweep.acceptances and self._pending(sweep)]

    def _pending(self, sweep: Sweep) -> bool:
        """The default branch's acceptances are part of its history, which `--baseline` sets aside.

        One that was given against a chosen baseline still holds, or the same command would fail again.
        """
        return sweep not in self._baselines.default_branch or (self._baselines.is_chosen and sweep.chose_baseline)

    def levels(
        self, result: Result, names: Names, anchor: Reading, readings: Sequence[Reading]
    ) -> Iterator[list[Reading]]:
        """For each acceptance of this code, newest first: the accepted result, then those that were built on it."""
        landed = {reading.accepted_in for reading in readings}
        for sweep in self._accepting:
            accepted = sweep.reading(names, anchor.metric)
            if not accepted or not accepted.acceptance or not accepted.accepted_in or sweep.run_id in landed:
                continue
            earlier = [r for each in self._baselines.earlier if (r := each.reading(names, anchor.metric))]
            earlier = same_inputs(result, same_model(result, earlier))
            if not any(reading.sweep is sweep for reading in earlier):
                continue
            excused = [reading for reading in earlier if reading.accepted_in == sweep.run_id]
            if commits := {r.sweep.commit for r in excused if not r.sweep.dirty} & self._lineage.ancestors.keys():
                yield [accepted, *self._built_on(commits, earlier)]
            elif _same_change(result, excused, accepted, anchor):
                yield [accepted]

    def _built_on(self, commits: set[str], earlier: Sequence[Reading]) -> list[Reading]:
        """The level follows these, so a slowdown that was accepted and then fixed excuses no later one."""
        later = self._lineage.descendants(commits)
        passed = (r for r in earlier if r.point.status == Status.PASSED and not r.sweep.dirty)
        return sorted((r for r in passed if r.sweep.commit in later), key=lambda r: later[r.sweep.commit])


def _same_change(result: Result, excused: Sequence[Reading], accepted: Reading, anchor: Reading) -> bool:
    """Whether the result has the accepted change, though git does not say so, as after a squash merge."""
    # A change that lies in a kernel's arguments leaves the digest as it was, and only the profile tells it apart.
    telling = result.code_hash != anchor.point.code_hash or not result.profile
    if telling and result.code_hash and result.code_hash in {reading.point.code_hash for reading in excused}:
        return True
    then = accepted.load()
    if then is None:
        return False
    if blame.same_instructions(then.profile, result.profile):
        return True
    before = None if anchor.metric == ERROR else anchor.load()
    return before is not None and blame.same_slowdown(before.profile, then.profile, result.profile)
