"""Each engine's work in order of time, and the cause of every gap in it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from trnlab.profiling.labels import caller_of
from trnlab.profiling.results import Bars, Idle, Label, Track
from trnlab.timing.critical import last_need
from trnlab.timing.model import Run
from trnlab.timing.schedule import NOTHING
from trnlab.timing.tracks import place_of
from trnlab.timing.waits import cause_of_wait
from trnlab.trace.sites import Frame, Site

_NO_LINE, _NOWHERE = -1, (Frame("", 0, ""),)
_NOTICEABLE_US = 1e-9


def tracks(run: Run, labels: Sequence[Label], of_task: np.ndarray) -> tuple[Track, ...]:
    queues: dict[tuple[int, str], list[int]] = defaultdict(list)
    for task, work in enumerate(run.works):
        if work is not None:
            queues[work.core, work.queue].append(task)
            if work.transfer:
                queues[work.core, "dma"].append(task)
    schedule, places = run.schedule, of_task.tolist()
    starts, holds = np.array(schedule.starts), np.array(schedule.holds)
    found = []
    for core, engine in sorted(queues, key=place_of):
        tasks = np.array(queues[core, engine])
        if engine == "dma":
            begins, ends = np.array([schedule.moves[task][:2] for task in queues[core, engine]]).T
        else:
            begins, ends = starts[tasks], starts[tasks] + holds[tasks]
        order = np.lexsort((ends, begins))
        tasks, bars = tasks[order], Bars(begins[order], ends[order], of_task[tasks[order]])
        idle = _Gaps(run, places).explain(tasks, bars, moves_data=engine == "dma")
        busy_us = max(0.0, schedule.end_us - sum(idle.values()))
        found.append(Track(core, engine, busy_us, _by_line(idle, labels), bars))
    return tuple(found)


class _Gaps:
    """A gap is blamed on what the instruction that ends it got last. If that is a DMA, then on what kept the DMA
    from starting so much earlier.
    """

    def __init__(self, run: Run, places: list[int]) -> None:
        self._graph, self._works, self._schedule, self._places = run.graph, run.works, run.schedule, places
        self._idle: dict[tuple[str, int], float] = defaultdict(float)

    def explain(self, tasks: np.ndarray, bars: Bars, moves_data: bool) -> dict[tuple[str, int], float]:
        """The idle time by cause and label."""
        reached = np.maximum.accumulate(np.concatenate([[0.0], bars.ends]))
        late = bars.starts > reached[:-1]
        blame = self._before_transfer if moves_data else self._before_instruction
        for gap in zip(tasks[late].tolist(), reached[:-1][late].tolist(), bars.starts[late].tolist(), strict=True):
            blame(*gap)
        self._idle["done", _NO_LINE] += self._schedule.end_us - float(reached[-1])
        return self._idle

    def _before_instruction(self, task: int, since: float, until: float) -> None:
        need = last_need(self._works, self._schedule, task)
        if need == NOTHING or self._schedule.ready[task] < until:  # nothing else keeps a ready task from an idle queue
            self._idle["activation table", _NO_LINE] += until - since
            return
        cause = cause_of_wait(self._graph, need, task)
        move = self._schedule.moves.get(need)
        if cause == "data" and move and move.behind == NOTHING:  # or else an earlier start would not have helped it
            earlier = min(until - since, move.start_us)
            self._before_transfer(need, move.start_us - earlier, move.start_us)
            since += earlier
        self._charge(cause, need, task, until - since)

    def _before_transfer(self, task: int, since: float, until: float) -> None:
        ready = min(until, max(since, self._schedule.ready[task]))
        self._idle["descriptors", self._places[task]] += until - ready
        if ready > since:
            need = last_need(self._works, self._schedule, task)
            self._charge(cause_of_wait(self._graph, need, task), need, task, ready - since)

    def _charge(self, cause: str, need: int, task: int, us: float) -> None:
        step = self._graph.steps.get(task)
        meets = step and (
            step.form.op == "branch" if cause == "device loop" else cause == "other core" and step.partner
        )
        is_own = cause == "buffer" or meets
        self._idle[cause, self._places[task if is_own else need]] += us


def _by_line(idle: dict[tuple[str, int], float], labels: Sequence[Label]) -> tuple[Idle, ...]:
    merged: dict[tuple[str, str, int, Site | None], float] = defaultdict(float)
    for (cause, place), us in idle.items():
        stack = _NOWHERE if place == _NO_LINE else labels[place].stack
        merged[cause, *stack[-1].site, caller_of(stack)] += us
    entries = [Idle(*key, us) for key, us in merged.items() if us > _NOTICEABLE_US]
    return tuple(sorted(entries, key=lambda entry: -entry.us))
