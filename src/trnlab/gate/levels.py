"""Holding one figure against its level: the rule, what was accepted, and what the default branch already had."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from trnlab.cases.result import ESTIMATED_LATENCY, Pairs, Verdict
from trnlab.gate.acceptances import Acceptances
from trnlab.gate.baselines import Names, same_inputs, same_model
from trnlab.gate.history import Reading
from trnlab.gate.records import Grant, Grants, raised
from trnlab.gate.rules import RULES, Judgement, Trial, is_within, judge_turns
from trnlab.gate.swaps import find_swap, given_back

NOTHING = 1e-9
"""A relative growth that is only rounding."""
MERGE_SLACK = 1.25
"""An accepted small step may cost this much more once it is merged with other work."""


@dataclass(frozen=True)
class Levels:
    """Those of one case."""

    names: Names
    stored: Acceptances
    grants: Grants

    def judge(self, trial: Trial, readings: Sequence[Reading]) -> Judgement:
        """The rule's verdict, or `accepted` if a regression is no worse than what was accepted for this code."""
        readings = self.grants.with_landed(trial, self.names, readings)
        judgement = self._by_rule(trial, readings)
        verdict, anchor = judgement
        if verdict.outcome != "regressed":
            return judgement
        if (credit := self.grants.credit(trial, self.names, anchor, readings)).amount > 0:
            remainder = RULES[trial.metric](trial, raised(_level_of(readings, anchor), credit.amount)).verdict
            if remainder.outcome != "regressed":
                accept_by_record(verdict, credit.grants)
                return judgement
            remainder.summary += f" beyond what {credit.grants[-1].file} accepts"
            judgement = Judgement(remainder, anchor)
        for level in self.stored.levels(trial.result, self.names, anchor, readings):
            acceptance = level[0].acceptance
            if acceptance and self._by_rule(trial, [*readings, *level]).verdict.outcome != "regressed":
                _accept(verdict, level[0].sweep.run_id, acceptance.by, acceptance.reason)
                return Judgement(verdict, anchor)
        return judgement

    def in_turns(self, trial: Trial, pairs: Pairs, anchor: Reading, readings: Sequence[Reading]) -> Judgement:
        """The same from pairs. What was accepted counts as a ratio, since its times came from another day's machine."""
        readings = self.grants.with_landed(trial, self.names, readings)
        judgement = judge_turns(trial, pairs, anchor, self._by_rule(trial, readings).verdict.baseline or anchor.value)
        if (verdict := judgement.verdict).outcome != "regressed":
            return judgement
        if grants := self.grants.credit(trial, self.names, anchor, readings).grants:
            if is_within(trial, pairs, _accepted_ratio(grants)):
                accept_by_record(verdict, grants)
                return judgement
            verdict.summary += f", which is more than {grants[-1].file} accepts"
        for level in self.stored.levels(trial.result, self.names, anchor, readings):
            if (acceptance := level[0].acceptance) and is_within(trial, pairs, _ratio_seen(level[-1])):
                _accept(verdict, level[0].sweep.run_id, acceptance.by, acceptance.reason)
                break
        return judgement

    def with_history(self, trial: Trial, own: Judgement, history: Sequence[Reading]) -> Judgement:
        """`own` is against a commit. Add the default branch's small steps up to that commit, if the change adds one."""
        verdict, base = own
        if not (history := [reading for reading in history if reading.draw == trial.draw]) or base.draw != trial.draw:
            return own
        inherited = self._against_history(trial._replace(value=base.value), base, history)
        verdict.open_pct = inherited.change_pct if inherited.outcome == "regressed" else None
        if verdict.outcome != "unchanged" or trial.value <= base.value * (1 + NOTHING):
            return own
        added = trial.value - base.value
        total = self._against_history(trial, base, history)
        if total.outcome != "regressed":
            return own
        if (credit := self.grants.credit(trial, self.names, base, [base])).amount * MERGE_SLACK >= added:
            accept_by_record(verdict, credit.grants)
            return own
        for level in self.stored.levels(trial.result, self.names, base, [base]):
            if (acceptance := level[0].acceptance) and trial.value <= level[-1].value * (1 + NOTHING):
                _accept(verdict, level[0].sweep.run_id, acceptance.by, acceptance.reason)
                return own
        total.summary += f", of which this change adds {100 * added / base.value:+.1f}%"
        total.open_pct = verdict.open_pct
        return Judgement(total, base)

    def apart_from(self, trial: Trial, whole: Judgement, inherited: Sequence[Reading]) -> Judgement:
        """A branch that adds a regression to an open one of the default branch is blamed for its own part."""
        comparable = same_inputs(trial.result, same_model(trial.result, inherited))
        base = next((reading for reading in reversed(comparable) if reading.draw == trial.draw), None)
        if base is None or trial.metric != ESTIMATED_LATENCY or whole.verdict.outcome != "regressed":
            return whole
        own = self.judge(trial, [base])
        own.verdict.open_pct = 100 * (base.value / (whole.verdict.baseline or base.value) - 1)
        return own if own.verdict.outcome == "regressed" and own.verdict.open_pct > 0 else whole

    def _against_history(self, trial: Trial, base: Reading, history: Sequence[Reading]) -> Verdict:
        """With only what the base has accepted, also if no run of the default branch has seen that yet."""
        readings = self.grants.with_landed(trial, self.names, [*history, base])
        rule = RULES[trial.metric]
        judgement = rule(trial, readings)
        for level in self.stored.levels(trial.result, self.names, judgement.anchor, readings):
            if judgement.verdict.outcome == "regressed" and level[-1].value <= base.value * (1 + NOTHING):
                return rule(trial, [*readings, *level, base]).verdict
        return judgement.verdict

    def _by_rule(self, trial: Trial, readings: Sequence[Reading]) -> Judgement:
        """An acceptance raises the level only for the work that was accepted."""
        rule, last, limit = RULES[trial.metric], readings[-1], trial.limits.estimate_pct
        judgement = rule(trial, readings)
        if trial.metric != ESTIMATED_LATENCY or judgement.verdict.outcome == "regressed":
            return judgement
        if back := given_back(trial.result, trial.value, last, self.grants.landed(self.names, last), limit):
            unexcused = rule(trial, raised([last], -back))
        elif before := find_swap(trial.result, trial.value, readings, limit):
            unexcused = rule(trial, before)
        else:
            return judgement
        unexcused.verdict.summary += f", on other lines than those that were accepted (was {last.value:,.1f} µs)"
        return unexcused if unexcused.verdict.outcome == "regressed" else judgement


def _level_of(readings: Sequence[Reading], anchor: Reading) -> Sequence[Reading]:
    """An estimate's anchor is its level, also where that lies before the last acceptance."""
    return [anchor] if anchor.metric == ESTIMATED_LATENCY else readings


def _accepted_ratio(grants: Sequence[Grant]) -> float:
    """Each was measured against a baseline that lacks them all, so the largest includes the others."""
    return max((grant.entry.after / grant.entry.before for grant in grants if grant.entry.before), default=1.0)


def _ratio_seen(reading: Reading) -> float:
    """How many times its own baseline an earlier result took."""
    result = reading.load()
    changes = (
        verdict.change_pct for verdict in (result.verdicts if result else ()) if verdict.metric == reading.metric
    )
    return 1 + (next(changes, None) or 0) / 100


def accept_by_record(verdict: Verdict, grants: Sequence[Grant]) -> None:
    grant = grants[-1]
    _accept(verdict, grant.file, grant.record.by, grant.record.reason)
    verdict.grants = [grant.id for grant in grants]


def _accept(verdict: Verdict, where: str, by: str, reason: str) -> None:
    verdict.outcome, verdict.accepted_in, verdict.accepted_by, verdict.accepted_reason = "accepted", where, by, reason
    verdict.summary += f", accepted by {by} ({reason})"
