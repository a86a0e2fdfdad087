"""The critical path: the chain of work and waits that decides when a launch ends."""

from __future__ import annotations

from itertools import repeat
from operator import itemgetter
from typing import Literal, NamedTuple

import numpy as np

from trnlab.timing.pricing import Work
from trnlab.timing.schedule import NOTHING, Schedule

OVERTAKERS = 4
"""A task with more than these ahead of it waits for its queue, and not for what it needs."""


class Link(NamedTuple):
    task: int
    part: Literal["hold", "transfer", "delay"]
    """The task's time on its queue, its DMA's transfer, or the time until its result can be used."""
    us: float


def critical_path(works: list[Work | None], schedule: Schedule) -> list[Link]:
    """From the end backwards. The links add up to the schedule's end, less the first load of an activation table."""
    starts, holds, moves = schedule.starts, schedule.holds, schedule.moves
    links: list[tuple[int, str, float]] = []
    task, now = schedule.last, schedule.end_us
    needs_result = True
    while task != NOTHING:
        if needs_result:
            end = moves[task].end_us if task in moves else starts[task] + holds[task]
            links.append((task, "delay", now - end))
            now = end
            while task in moves:
                before = moves[task].behind
                began = starts[task] + holds[task] if before == NOTHING else min(now, moves[before].end_us)
                links.append((task, "transfer", now - began))
                now = began
                if before == NOTHING:
                    break
                task = before
        links.append((task, "hold", now - starts[task]))
        now = starts[task]
        needs_result = now <= schedule.ready[task]
        task = last_need(works, schedule, task) if needs_result else schedule.previous[task]
    return list(map(tuple.__new__, repeat(Link), links))  # calling the class takes twice as long


Stalls = dict[int, tuple[int, float]]
"""For some tasks: the `last_need`, and how long the queue had been idle when that came."""


def find_stalls(works: list[Work | None], schedule: Schedule, path: list[Link]) -> Stalls:
    """Those on the path, in its order. Tasks that only just overtook the one that waited are left aside."""
    tasks = np.array(list(dict.fromkeys(map(itemgetter(0), path))), np.int64)
    ends = np.append(np.add(schedule.starts, schedule.holds), 0.0)  # `NOTHING` picks the last
    previous, ready = np.array([*schedule.previous, NOTHING]), np.array(schedule.ready)[tasks]
    before = previous[tasks]
    for _ in range(OVERTAKERS):
        before = np.where(ends[before] <= ready, before, previous[before])
    idle = ready - ends[before]
    pairs = zip(tasks[idle > 0].tolist(), idle[idle > 0].tolist(), strict=True)
    return {task: (last_need(works, schedule, task), us) for task, us in pairs}


def last_need(works: list[Work | None], schedule: Schedule, task: int) -> int:
    """The instruction or spill whose result the task got last."""
    need = schedule.last_needs[task]
    while need != NOTHING and works[need] is None:
        need = schedule.last_needs[need]
    return need
