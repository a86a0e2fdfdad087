"""A kernel as it would be after a change, and its estimate."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from trnlab.timing.edges import Edges
from trnlab.timing.graph import Graph
from trnlab.timing.model import Run, schedule_trace
from trnlab.timing.pricing import Kinds, price_kinds
from trnlab.timing.schedule import run_schedule
from trnlab.trace.record import Instruction


class Change:
    """A rule either edits the tasks of the scheduled graph, which is quick, or rewrites instructions, never both.

    Rewriting builds the graph again, so it is for changes that move data to other tiles, engines or cores.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._priced_as: dict[int, Instruction] = {}
        self._shares: dict[int, float] = {}
        self._dropped: set[int] = set()
        self._needs: dict[int, list[int]] = {}
        self._rewritten: dict[int, Sequence[Instruction]] = {}
        self._more_sbuf_bytes = 0

    def price_as(self, task: int, step: Instruction, share: float = 1) -> None:
        """The task waits for what it did, and holds its engine for this share of what `step` would."""
        self._priced_as[task] = step
        if share != 1:
            self._shares[task] = share

    def drop(self, task: int, needs: list[int] | None = None) -> None:
        """The task takes no time. Its result is there after `needs`, or else after what it waited for."""
        self._dropped.add(task)
        if needs is not None:
            self._needs[task] = needs

    def merge(self, tasks: Sequence[int], step: Instruction, at_last: bool = False) -> None:
        """One instruction does the work of several: in the place of the first or, as a store must, of the last."""
        needs = self._run.graph.needs
        leader, others = (tasks[-1], tasks[:-1]) if at_last else (tasks[0], tasks[1:])
        self.price_as(leader, step)
        for task in others:
            self.drop(task, None if at_last else [*needs[task], leader])
        if at_last:
            self._needs[leader] = [*needs[leader], *others]

    def rewrite(self, task: int, steps: Sequence[Instruction]) -> None:
        self._rewritten[task] = steps

    def enlarge_sbuf(self, nbytes: int) -> None:
        self._more_sbuf_bytes = nbytes

    def current(self, task: int) -> Instruction:
        """The task's instruction, for a rule that rewrites each into exactly one."""
        (step,) = self._rewritten.get(task) or [self._run.graph.steps[task]]
        return step

    def gain_us(self) -> float:
        rebuilds = self._rewritten or self._more_sbuf_bytes
        return self._run.schedule.end_us - (self._end_after_rewriting() if rebuilds else self._end_after_edits())

    def _end_after_edits(self) -> float:
        graph, costs = self._edited_graph(), self._run.costs
        kinds = Kinds(graph, costs)
        works, places = prices = price_kinds(kinds, costs)
        for task in self._dropped:
            places[task] = -1
        for task, share in self._shares.items():
            assert places[task] >= 0
            works.append(works[places[task]]._replace(hold_us=share * works[places[task]].hold_us))
            places[task] = len(works) - 1
        return run_schedule(graph, prices, costs.chip).end_us

    def _edited_graph(self) -> Graph:
        graph = self._run.graph
        steps = graph.steps | self._priced_as
        for task in self._dropped - {
            graph.positions[spill] for spill in graph.spills
        }:  # a spill is priced by its cause
            steps.pop(task, None)
        changed = list(self._needs)
        anew = Edges.of([*chain(*self._needs.values())], changed, [*map(len, self._needs.values())])
        edges = Edges.joined([graph.edges.where(~np.isin(graph.edges.tasks, changed)), anew])
        return replace(graph, steps=steps, edges=edges)

    def _end_after_rewriting(self) -> float:
        graph = self._run.graph
        steps, successors = [], {}
        for task, old in graph.steps.items():
            for step in self._rewritten.get(task, (old,)):
                steps.append(own := replace(step) if step.after or step.partner else step)
                successors[old, step.core] = own
        for step in steps:
            if step.after:
                step.after = tuple(filter(None, (successors.get((other, step.core)) for other in step.after)))
            if step.partner:
                step.partner = successors[step.partner, step.partner.core]
        lnc = max(graph.trace.lnc, 1 + max(step.core for step in steps))
        target = replace(graph.trace.target, sbuf_bytes=graph.trace.target.sbuf_bytes + self._more_sbuf_bytes)
        trace = replace(graph.trace, instructions=steps, lnc=lnc, target=target)
        trace.unread = []
        return schedule_trace(trace, self._run.costs).schedule.end_us
