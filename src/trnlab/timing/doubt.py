"""How far an estimate can be trusted, going by what its critical path is made of."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from trnlab.timing.costs import CostTable
from trnlab.timing.critical import Link, Stalls
from trnlab.timing.graph import Graph
from trnlab.timing.pricing import Kind, Kinds, Work
from trnlab.timing.schedule import Schedule
from trnlab.trace.collectives import COLLECTIVE
from trnlab.trace.enums import Engine

LEAST_SPILL_SHARE = 0.05
"""From this share of the critical path on, spills decide the error, whatever else there is."""


class Doubt(NamedTuple):
    low: float
    high: float
    """The ends of the range, as multiples of the estimate."""
    path_mostly: str
    guesses: dict[str, float]


def assess(
    kinds: Kinds, prices: list[Work], schedule: Schedule, path: list[Link], stalls: Stalls, costs: CostTable
) -> Doubt:
    """The range is that of measured kernels with the same bound, widened by the share of unchecked costs."""
    chip, unchecked = costs.chip, costs.ranges["unchecked"]
    links: dict[tuple[int, str], list[float]] = defaultdict(list)
    for task, part, us in path:
        links[kinds.of_task[task], part].append(us)
    spent: dict[str, float] = defaultdict(float, launch=chip.launch_us)
    guesses: dict[str, float] = defaultdict(float)
    unchecked_us = 0.0
    for (place, name), times in links.items():
        setting, us = kinds.kinds[place].setting, sum(times)
        spent[_bound(name, prices[place], setting)] += us
        if not _is_checked(kinds.kinds[place], costs):
            unchecked_us += us
        if setting == "spill":
            guesses["spills"] += us
        elif setting == "new table" and name == "hold":
            guesses["activation_tables"] += chip.table_load_us * len(times)
        elif setting == "repeated load" and name == "hold":
            guesses["repeated_loads"] += us
    guesses["tile_reuse"] = sum(us for task, (need, us) in stalls.items() if _reuses_a_tile(kinds.graph, need, task))
    total = chip.launch_us + schedule.end_us
    path_mostly = "spills" if spent["spills"] >= LEAST_SPILL_SHARE * total else max(spent, key=spent.__getitem__)
    widening = unchecked["factor"] ** max(unchecked_us / total, unchecked["least_share"])
    ends = costs.ranges[path_mostly]
    guessed = {name: min(us, schedule.end_us) for name, us in sorted(guesses.items()) if us > 0}
    return Doubt(ends["low"] / widening, ends["high"] * widening, path_mostly, guessed)


def _bound(part: str, work: Work, setting: str) -> str:
    if setting == "spill":
        return "spills"
    if work.queue == COLLECTIVE:
        return "collectives"
    if part == "delay":
        return "waits"
    return "dma" if work.transfer else "tensor" if work.queue == "tensor" else "compute"


def _is_checked(kind: Kind, costs: CostTable) -> bool:
    """Whether measured kernels spend their time on instructions like this."""
    step = kind.step
    if kind.spilled:
        return True
    accesses = step.writes + step.reads
    if step.form.engine is Engine.gpsimd or any(access.gathered for access in accesses):
        return False
    if step.form.engine is Engine.tensor and (step.form.mode or step.reads[0].dtype.itemsize == 1):
        return False
    return step.op in costs.ranges["unchecked"]["checked_ops"]


def _reuses_a_tile(graph: Graph, task: int, waiter: int) -> bool:
    """Whether the waiter takes nothing from the task, and waits only to overwrite a tile that the compiler places."""
    first, second = graph.steps.get(task), graph.steps.get(waiter)
    if first is None or second is None:
        return False
    for write in first.writes:  # by far the commonest reason to wait
        for access in second.reads:
            if write.allocation is access.allocation:
                return False
    written, needed = {write.allocation for write in first.writes}, {read.allocation for read in second.reads}
    read = {access.allocation for access in first.reads}
    return any(
        (tile := write.allocation).on_chip
        and not tile.address
        and tile not in needed
        and (tile in read or (write.whole and tile in written))
        for write in second.writes
    )
