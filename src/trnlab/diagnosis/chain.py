"""The instructions whose results went into an element, back to the arguments."""

from __future__ import annotations

import heapq
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from trnlab.cases.diagnosis import Feed
from trnlab.diagnosis import host
from trnlab.diagnosis.operands import sources
from trnlab.diagnosis.recording import Elements, Recording, Store
from trnlab.diagnosis.steps import keeps_values
from trnlab.trace import Frame
from trnlab.trace.record import Instruction

MOST_CALLS = 100
_MOST_ELEMENTS = 10_000_000
_ELEMENTS_PER_VISIT = 2_000
"""What a visit to a store costs, however few of its elements are followed."""


class Chain(NamedTuple):
    feeds: list[Feed]
    arguments: list[str]
    is_complete: bool


@dataclass
class _Reached:
    indices: list[np.ndarray] = field(default_factory=list)
    sure: bool = False
    """Whether one way to it is certain."""
    exact: bool = True
    """Whether all are, and none went by a run-time index, which is the user's data."""


def chain_of(recording: Recording, start: Elements) -> Chain:
    """Each store is visited once, latest first, with all of its elements that were used."""
    reached = {start.store: _Reached([start.indices], sure=True)}
    queue = [(-start.store.time, start.store)]
    calls: defaultdict[tuple[str, tuple[Frame, ...]], dict[Instruction, bool]] = defaultdict(dict)
    arguments: dict[str, None] = {}
    work = 0

    def reach(found: list[Elements], sure: bool, exact: bool) -> None:
        for store, indices in found:
            if store not in reached:
                heapq.heappush(queue, (-store.time, store))
            entry = reached.setdefault(store, _Reached())
            entry.indices.append(indices)
            entry.sure, entry.exact = entry.sure or sure, entry.exact and exact

    while queue and work < _MOST_ELEMENTS and len(calls) < MOST_CALLS:
        _, store = heapq.heappop(queue)
        entry = reached.pop(store)
        work += _ELEMENTS_PER_VISIT + sum(part.size for part in entry.indices)
        indices = np.unique(np.concatenate(entry.indices))
        if (step := store.step) is not None:
            if step is not start.store.step:
                steps = calls[step.op, step.stack.frames]
                steps[step] = steps.get(step, False) or entry.sure
            is_direct = entry.exact and not any(access.dynamic for access in step.reads)
            for found in sources(recording, store, indices):
                is_exact = found.sure and (entry.exact if found.steers else is_direct)
                reach(found.elements, entry.sure and found.sure, is_exact)
        elif match := host.find_argument(recording, store):
            reach(recording.writers(match.read(indices))[0], entry.sure, entry.exact)
        elif entry.sure:
            arguments[_argument(recording, store, indices if entry.exact else None)] = None
    feeds = [
        Feed(op=op, stack=stack, count=sum(steps.values()) or len(steps), sure=any(steps.values()))
        for (op, stack), steps in calls.items()
    ]
    return Chain(feeds, [] if queue else list(arguments)[::-1], not queue)


def last_cast(recording: Recording, start: Elements) -> Store | None:
    """The store at which one element got the type that it ends in. Only copies follow it."""
    store, indices = start
    while store.step is not None and keeps_values(store.step, store.access):
        found = [each for each in sources(recording, store, indices) if not each.steers]
        if not found or not (found[0].sure and found[0].whole and found[0].elements):
            return None
        store, indices = found[0].elements[0]
    return store if store.step else None


def _argument(recording: Recording, store: Store, indices: np.ndarray | None) -> str:
    name, run = store.access.allocation.name, store.run
    if indices is not None:
        name += bounds(np.unravel_index(indices, store.access.shape))
    name += f" of launch {run.number}" * (recording.launches > 1)
    return name + f" on rank {run.trace.rank}" * (len(run.ranks) > 1)


def bounds(axes: tuple[np.ndarray, ...]) -> str:
    """The smallest slice that holds elements with these coordinates."""
    ends = [(int(axis.min()), int(axis.max())) for axis in axes]
    return f"[{', '.join(str(low) if low == high else f'{low}:{high + 1}' for low, high in ends)}]"
