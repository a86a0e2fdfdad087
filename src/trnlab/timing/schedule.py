"""When each task runs, and what it waited for.

A device runs each engine's queue in order, but the order is the compiler's. Here an engine that falls idle takes, of
the tasks that are ready, the one with the longest way to the end of the kernel. The order of the source does not count.
"""

from __future__ import annotations

from heapq import heappop, heappush
from typing import NamedTuple

from trnlab.timing.costs import Chip
from trnlab.timing.graph import Graph
from trnlab.timing.pricing import Work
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

    def __init__(self, wake: int) -> None:
        self.ready: list[tuple[float, int]] = []
        """A heap of tasks, the most urgent on top."""
        self.latest = NOTHING
        self.free_at = 0.0
        self.warmth = 0.0
        """For the Tensor Engine: from 0, where it is throttled, to 1, where it runs at full speed."""
        self.wake = wake
        """The event at which it looks for work. It sorts after the tasks that become ready at the same time."""
        self.waking = False


def run_schedule(graph: Graph, works: list[Work | None], chip: Chip) -> Schedule:
    return _Scheduler(graph, works, chip).run()


def constants_of_schedule(chip: Chip) -> object:
    """The constants that a schedule depends on, beyond those in the prices."""
    return chip.table_load_us, chip.throttled_speed, chip.warm_up_us, chip.pause_us, chip.dma_engines


def _ranks(graph: Graph, works: list[Work | None], chip: Chip) -> list[float]:
    """For each task, minus the time from its start to the end of the kernel, if it never waited for an engine.

    Such a chain leaves gaps between matmuls, so they count at the throttled speed.
    """
    waiting = list(map(len, graph.followers))
    ranks, behind = [0.0] * len(works), [0.0] * len(works)
    settled = [task for task, count in enumerate(waiting) if not count]
    for task in settled:
        rank = ranks[task] + _TIE_BREAK * behind[task]
        if work := works[task]:
            _, queue, hold, _, delay, transfer = work
            rank -= (hold / chip.throttled_speed if queue == "tensor" else hold) + delay
            rank -= transfer.duration_us if transfer else 0
        ranks[task] = rank
        for need in graph.needs[task]:
            if rank < ranks[need]:
                ranks[need] = rank
            behind[need] += rank
            waiting[need] -= 1
            if not waiting[need]:
                settled.append(need)
    return ranks


class _Scheduler:
    def __init__(self, graph: Graph, works: list[Work | None], chip: Chip) -> None:
        count = len(works)
        self._works, self._chip, self._ranks = works, chip, _ranks(graph, works, chip)
        self._waiting = list(map(len, graph.needs))
        self._followers = graph.followers
        self._ready, self._starts, self._holds = [0.0] * count, [0.0] * count, [0.0] * count
        self._last_needs, self._previous = [NOTHING] * count, [NOTHING] * count
        self._moves: dict[int, Move] = {}
        self._events = [(0.0, task) for task in range(count) if not self._waiting[task]]
        self._dma_engines = [[(0.0, NOTHING)] * chip.dma_engines for _ in range(graph.trace.lnc)]
        """When each is free, and after which task; likewise `_hbm` and `_end`."""
        self._hbm = self._end = 0.0, NOTHING
        self._queues: list[_Queue] = []
        self._queue_of = self._assign_queues()

    def _assign_queues(self) -> list[_Queue | None]:
        queues: dict[tuple[int, str], _Queue] = {}
        for core, name in dict.fromkeys([work[:2] for work in self._works if work]):
            queue = queues[core, name] = _Queue(len(self._works) + len(queues))
            queue.free_at = self._chip.table_load_us if name == "scalar" else 0.0
        self._queues = list(queues.values())
        return [work and queues[work[:2]] for work in self._works]

    def run(self) -> Schedule:
        events, count = self._events, len(self._works)
        while events:
            now, event = heappop(events)
            if event >= count:
                queue = self._queues[event - count]
                queue.waking = False
                self._start(queue, now)
            elif (own := self._queue_of[event]) is None:
                self._starts[event] = now
                self._release(event, None, now, now)
                continue
            else:
                queue = own
                heappush(queue.ready, (self._ranks[event], event))
            if queue.ready and not queue.waking:
                queue.waking = True
                heappush(events, (now if now > queue.free_at else queue.free_at, queue.wake))
        assert not any(self._waiting), "every edge follows the order in which the simulator ran, so there is no cycle"
        end_us, last = self._end
        return Schedule(
            self._starts, self._holds, self._ready, self._last_needs, self._previous, self._moves, last, end_us
        )

    def _start(self, queue: _Queue, now: float) -> None:
        task = heappop(queue.ready)[1]
        work = self._works[task]
        assert work is not None
        hold = self._throttled(queue, now, work.hold_us) if work.queue == "tensor" else work.hold_us
        self._starts[task], self._holds[task], self._previous[task], queue.latest = now, hold, queue.latest, task
        end = queue.free_at = now + hold
        if work.transfer:
            end = self._move(task, work.core, work.transfer, end)
        if end + work.delay_us > self._end[0]:
            self._end = end + work.delay_us, task
        self._release(task, queue, end + work.own_delay_us, end + work.delay_us)

    def _throttled(self, queue: _Queue, now: float, hold: float) -> float:
        """The Tensor Engine starts slow, gains speed as it works, and loses it much faster as it rests."""
        chip, rest = self._chip, now - queue.free_at
        if not chip.warm_up_us:
            return hold
        if rest > 0:
            queue.warmth = max(0.0, queue.warmth - rest / chip.pause_us) if chip.pause_us else 0.0
        if queue.warmth < 1:
            hold /= chip.throttled_speed + (1 - chip.throttled_speed) * queue.warmth
            queue.warmth = min(1.0, queue.warmth + hold / chip.warm_up_us)
        return hold

    def _move(self, task: int, core: int, transfer: Transfer, issued: float) -> float:
        """Transfers take their DMA engines, and their share of HBM, in the order of issue."""
        engines = self._dma_engines[core]
        takes_all = len(transfer.engines) == len(engines)
        taken = engines if takes_all else [engines[engine] for engine in transfer.engines]
        start, behind = max((issued, NOTHING), max(taken, default=(0.0, NOTHING)))
        end = start + transfer.duration_us
        if transfer.hbm_us:
            free_at, before = max(self._hbm, (issued, NOTHING))
            self._hbm = free_at + transfer.hbm_us, task
            if self._hbm[0] > end:
                end, behind = self._hbm[0], before
        if takes_all:
            engines[:] = [(end, task)] * len(engines)
        else:
            for engine in transfer.engines:
                engines[engine] = end, task
        self._moves[task] = tuple.__new__(Move, (start, end, behind))
        return end

    def _release(self, task: int, queue: _Queue | None, for_own: float, for_others: float) -> None:
        ready, waiting, queue_of = self._ready, self._waiting, self._queue_of
        for follower in self._followers[task]:
            time = for_own if queue_of[follower] is queue else for_others
            if time > ready[follower]:
                ready[follower], self._last_needs[follower] = time, task
            waiting[follower] -= 1
            if not waiting[follower]:
                heappush(self._events, (ready[follower], follower))
