"""Why one task waits for another, and what a launch waits on when none of its engines is busy."""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise
from typing import Literal

from trnlab.timing.critical import Link, Stalls, last_need
from trnlab.timing.graph import Graph
from trnlab.timing.pricing import Work
from trnlab.timing.schedule import NOTHING, Schedule
from trnlab.trace.collectives import is_collective
from trnlab.trace.enums import DMA
from trnlab.trace.record import Access

Cause = Literal["data", "buffer", "spill", "other core", "collective", "device loop", "order"]

BUSY_SHARE = 0.6
"""A launch is latency-bound if no engine works for this share of the time after the launch overhead."""
_STALLED_SHARE = 0.1
"""It waits on buffers if stalls for them take this share of the critical path, and recur all along it."""


def cause_of_wait(graph: Graph, need: int, task: int) -> Cause:
    """`need` is the instruction or spill that `task` has to wait for."""
    first, second = graph.steps.get(need), graph.steps.get(task)
    if first is None or second is None:
        return "spill"
    if first.form.op == "branch" or second.form.op == "branch":
        return "device loop"
    if first.partner or first.core != second.core:
        return "collective" if is_collective(first) else "other core"
    for write in first.writes:
        for read in second.reads:
            if _share_bytes(write, read):
                return "collective" if is_collective(first) else "data"
    if second.partner or not second.writes or first in second.after:
        return "order"
    return "buffer" if second.writes[0].allocation.on_chip else "order"


def _share_bytes(one: Access, other: Access) -> bool:
    first, second = one.allocation, other.allocation
    if first is second:
        return not first.on_chip or one.dynamic or other.dynamic or (one.start < other.stop and other.start < one.stop)
    is_placed = first.address is not None and second.address is not None and first.space is second.space
    return is_placed and one.start < other.stop and other.start < one.stop


def waits_on(
    graph: Graph,
    works: list[Work | None],
    schedule: Schedule,
    path: list[Link],
    stalls: Stalls,
    launch_us: float,
    busiest_us: float,
) -> str:
    """What a latency-bound launch spends most of its critical path on; nothing if an engine is busy."""
    if launch_us >= schedule.end_us:
        return "the launch"
    if busiest_us >= BUSY_SHARE * schedule.end_us:
        return ""
    spent: dict[str, float] = defaultdict(float)
    stalled_us, latest, kind = 0.0, NOTHING, ""
    reuses = [schedule.end_us]
    for task, part, us in path:
        if task != latest:
            latest, kind = task, _kind_of_time(graph, task)
        spent[kind] += us
        if part == "hold" and schedule.starts[task] <= schedule.ready[task]:
            need, idle_us = stalls.get(task) or (last_need(works, schedule, task), 0.0)
            if need != NOTHING and cause_of_wait(graph, need, task) == "buffer":
                stalled_us += idle_us
                reuses.append(schedule.starts[task])
    longest_us = max(later - earlier for later, earlier in pairwise([*reuses, 0.0]))
    if stalled_us >= _STALLED_SHARE * schedule.end_us and longest_us <= BUSY_SHARE * schedule.end_us:
        return "free buffers"
    return max(spent, key=spent.__getitem__)


def _kind_of_time(graph: Graph, task: int) -> str:
    step = graph.steps.get(task)
    if step is None:
        return "spills"
    if step.form.op == "branch":
        return "device loops"
    if is_collective(step):
        return "collectives"
    if step.partner:
        return "the other core"
    return "DMAs" if step.form.engine is DMA else "dependencies"
