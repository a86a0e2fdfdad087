"""When each task runs, and what it waited for.

A device runs each engine's queue in order, but the order is the compiler's. Here an engine that falls idle takes, of
the tasks that are ready, the one with the longest way to the end of the kernel. The order of the source does not count.
"""

from __future__ import annotations

from heapq import heappop, heappush
from typing import NamedTuple

from trnlab.timing.costs import Chip
from trnlab.timing.edges import Groups
from trnlab.timing.graph import Graph
from trnlab.timing.pricing import Prices, Work
from trnlab.timing.transfers import Transfer

NOTHING = -1
_TIE_BREAK = 1e-9
"""Of two tasks with equally long ways, the one with more behind it goes first."""


class Move(NamedTuple):
    """A DMA's transfer."""

    start_us: float
    end_us: float
    behind: int
    """The transfer that it had to wait for, on a DMA engine or in HBM."""


class Schedule(NamedTuple):
    """Times count from the end of the launch overhead. The lists have an entry for each task."""

    starts: list[float]
    holds: list[float]
    """Longer than priced where the Tensor Engine was throttled."""
    ready: list[float]
    """When all that the task needs was there. If it started later, it waited for its queue."""
    last_needs: list[int]
    """What it needed that came last."""
    previous: list[int]
    """The task before it on its queue."""
    moves: dict[int, Move]
    last: int
    """The task that ends the kernel."""
    end_us: float


class _Queue:
    __slots__ = ("free_at", "latest", "ready", "wake", "waking", "warmth")

    def __init__(self, wake: int, free_at: float) -> None:
        self.ready: list[tuple[float, int]] = []
        """A heap of tasks, the most urgent on top."""
        self.latest = NOTHING
        self.free_at = free_at
        self.warmth = 0.0
        """For the Tensor Engine: from 0, where it is throttled, to 1, where it runs at full speed."""
        self.wake = wake
        """The event at which it looks for work. It sorts after the tasks that become ready at the same time."""
        self.waking = False


def constants_of_schedule(chip: Chip) -> object:
    """The constants that a schedule depends on, beyond those in the prices."""
    return chip.table_load_us, chip.throttled_speed, chip.warm_up_us, chip.pause_us, chip.dma_engines


def run_schedule(graph: Graph, prices: Prices, chip: Chip) -> Schedule:
    """One loop does all that happens for each task, since calls would take a third of the time."""
    works, count = prices.of_tasks(), len(prices.places)
    followers, bounds, follower_counts = graph.edges.followers_of_each(count)
    needs = graph.edges.needs_of_each(count)
    ranks, waiting = _ranks(needs, follower_counts, prices, chip), needs.counts
    del needs
    ready, starts, holds = [0.0] * count, [0.0] * count, [0.0] * count
    last_needs, previous = [NOTHING] * count, [NOTHING] * count
    queues, queue_of = _queues(prices, chip)
    movers, end_us, last = _Movers(graph.trace.lnc, chip), 0.0, NOTHING
    events = [(0.0, task) for task in range(count) if not waiting[task]]
    while events:
        now, task = heappop(events)
        if task >= count:
            queue = queues[task - count]
            task = heappop(queue.ready)[1]
        elif (queue := queue_of[task]) is not None:  # type: ignore[assignment]
            if queue.waking:
                heappush(queue.ready, (ranks[task], task))
                continue
            if queue.free_at > now:
                now = queue.free_at
            if events and events[0] < (now, queue.wake):  # or else nothing can get ahead of this task
                queue.ready.append((ranks[task], task))
                queue.waking = True
                heappush(events, (now, queue.wake))
                continue
        starts[task] = for_own = for_others = now
        if queue is not None:
            core, name, hold, own_delay, delay, transfer = works[task]  # type: ignore[misc]
            if name == "tensor":
                hold = _throttled(queue, now, hold, chip)
            holds[task], previous[task], queue.latest = hold, queue.latest, task
            end = queue.free_at = now + hold
            if queue.ready:
                heappush(events, (end, queue.wake))
            else:
                queue.waking = False
            if transfer:
                end = movers.move(task, core, transfer, end)
            for_own, for_others = end + own_delay, end + delay
            if for_others > end_us:
                end_us, last = for_others, task
        for follower in followers[bounds[task] : bounds[task + 1]]:
            time = for_own if queue_of[follower] is queue else for_others
            if time > ready[follower]:
                ready[follower], last_needs[follower] = time, task
            waiting[follower] = left = waiting[follower] - 1
            if not left:
                heappush(events, (ready[follower], follower))
    assert not any(waiting), "every edge follows the order in which the simulator ran, so there is no cycle"
    return Schedule(starts, holds, ready, last_needs, previous, movers.moves, last, end_us)


def _ranks(needs: Groups, waiting: list[int], prices: Prices, chip: Chip) -> list[float]:
    """For each task, minus the time from its start to the end of the kernel, if it never waited for an engine.

    Such a chain leaves gaps between matmuls, so they count at the throttled speed. `waiting` counts the followers.
    """

    def lengths(work: Work) -> tuple[float, float]:
        hold = work.hold_us / chip.throttled_speed if work.queue == "tensor" else work.hold_us
        return hold + work.delay_us, work.transfer.duration_us if work.transfer else 0.0

    (items, bounds, _), times = needs, prices.for_tasks(lengths, (0.0, 0.0))
    ranks, behind = [0.0] * len(waiting), [0.0] * len(waiting)
    settled = [task for task, count in enumerate(waiting) if not count]
    for task in settled:
        own, moving = times[task]
        ranks[task] = rank = ranks[task] + _TIE_BREAK * behind[task] - own - moving
        for need in items[bounds[task] : bounds[task + 1]]:
            if rank < ranks[need]:
                ranks[need] = rank
            behind[need] += rank
            waiting[need] = left = waiting[need] - 1
            if not left:
                settled.append(need)
    return ranks


def _queues(prices: Prices, chip: Chip) -> tuple[list[_Queue], list[_Queue | None]]:
    """Those in use, in the order of their first tasks, and each task's."""
    queues: dict[tuple[int, str], _Queue] = {}
    for place in dict.fromkeys(prices.places):
        if place >= 0 and (key := prices.works[place][:2]) not in queues:
            queues[key] = _Queue(len(prices.places) + len(queues), chip.table_load_us if key[1] == "scalar" else 0.0)
    return list(queues.values()), prices.for_tasks(lambda work: queues.get(work[:2]), None)


def _throttled(queue: _Queue, now: float, hold: float, chip: Chip) -> float:
    """The Tensor Engine starts slow, gains speed as it works, and loses it much faster as it rests."""
    if not chip.warm_up_us:
        return hold
    if (rest := now - queue.free_at) > 0:
        queue.warmth = max(0.0, queue.warmth - rest / chip.pause_us) if chip.pause_us else 0.0
    if queue.warmth < 1:
        hold /= chip.throttled_speed + (1 - chip.throttled_speed) * queue.warmth
        queue.warmth = min(1.0, queue.warmth + hold / chip.warm_up_us)
    return hold


class _Movers:
    """Transfers take their DMA engines, and their share of HBM, in the order of issue."""

    def __init__(self, lnc: int, chip: Chip) -> None:
        self.moves: dict[int, Move] = {}
        self._engines = [[(0.0, NOTHING)] * chip.dma_engines for _ in range(lnc)]
        """When each is free, and after which task; likewise `_hbm`."""
        self._hbm = 0.0, NOTHING
        self._all_alike = [True] * lnc
        """Whether each core's last transfer took all its engines, so that they need not be compared."""

    def move(self, task: int, core: int, transfer: Transfer, issued: float) -> float:
        """When it ends."""
        taken, duration_us, hbm_us, _, _ = transfer
        engines, takes_all = self._engines[core], len(taken) == len(self._engines[core])
        if self._all_alike[core]:
            start, behind = engines[0] if taken else (0.0, NOTHING)
        else:
            start, behind = max(engines if takes_all else map(engines.__getitem__, taken), default=(0.0, NOTHING))
        if start < issued:
            start, behind = issued, NOTHING
        end = start + duration_us
        if hbm_us:
            free_at, before = self._hbm if self._hbm[0] >= issued else (issued, NOTHING)
            self._hbm = free_at + hbm_us, task
            if free_at + hbm_us > end:
                end, behind = free_at + hbm_us, before
        if takes_all:
            self._engines[core] = [(end, task)] * len(taken)
        else:
            for engine in taken:
                engines[engine] = end, task
        self._all_alike[core] = takes_all
        self.moves[task] = tuple.__new__(Move, (start, end, behind))
        return end
