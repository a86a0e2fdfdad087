"""When each task runs.

A device runs each engine's queue in order, but the order is the compiler's. Here an engine that falls idle takes the
earliest task that is ready among the next few of its queue, which stands for the compiler's reordering.
"""

from __future__ import annotations

from heapq import heappop, heappush
from typing import NamedTuple

from trnlab.timing.costs import Chip
from trnlab.timing.graph import Graph
from trnlab.timing.pricing import Work
from trnlab.timing.transfers import Transfer


class Schedule(NamedTuple):
    """Times count from the end of the launch overhead."""

    starts: list[float]
    holds: list[float]
    """Longer than priced where the Tensor Engine was throttled."""
    moves: dict[int, tuple[float, float]]
    """The start and end of each DMA's transfer."""
    end_us: float


class _Queue:
    __slots__ = ("free_at", "head", "ready", "started", "tasks", "wake", "waking", "warm_at")

    def __init__(self, wake: int) -> None:
        self.tasks: list[int] = []
        self.started: list[bool] = []
        self.ready: list[int] = []
        """A heap of places in `tasks`."""
        self.head = 0
        """The first place that has not started."""
        self.free_at = 0.0
        self.warm_at = 0.0
        self.wake = wake
        """The event at which it looks for work. It sorts after the tasks that become ready at the same time."""
        self.waking = False


def run_schedule(graph: Graph, works: list[Work | None], chip: Chip) -> Schedule:
    return _Scheduler(graph, works, chip).run()


class _Scheduler:
    def __init__(self, graph: Graph, works: list[Work | None], chip: Chip) -> None:
        count = len(works)
        self._works, self._chip = works, chip
        self._waiting = [len(needs) for needs in graph.needs]
        self._followers = graph.followers
        self._ready_at, self._starts, self._holds = [0.0] * count, [0.0] * count, [0.0] * count
        self._moves: dict[int, tuple[float, float]] = {}
        self._events = [(0.0, task) for task in range(count) if not self._waiting[task]]
        self._dma_free_at = [[0.0] * chip.dma_engines for _ in range(graph.trace.lnc)]
        self._hbm_free_at = self._end = 0.0
        self._queue_of: list[_Queue | None] = [None] * count
        self._places = [0] * count
        self._queues = self._fill_queues(graph)

    def _fill_queues(self, graph: Graph) -> list[_Queue]:
        queues: dict[tuple[int, str], _Queue] = {}
        for task in graph.order:
            work = self._works[task]
            assert work is not None
            queue = queues.get((work.core, work.queue))
            if queue is None:
                queue = queues[work.core, work.queue] = _Queue(len(self._works) + len(queues))
                queue.free_at = self._chip.table_load_us if work.queue == "scalar" else 0.0
            self._queue_of[task], self._places[task] = queue, len(queue.tasks)
            queue.tasks.append(task)
        for queue in queues.values():
            queue.started = [False] * (len(queue.tasks) + 1)
        return list(queues.values())

    def run(self) -> Schedule:
        events, count, window = self._events, len(self._works), self._chip.reorder_window
        while events:
            now, event = heappop(events)
            if event >= count:
                queue = self._queues[event - count]
                queue.waking = False
                self._start(queue, now)
            elif (own := self._queue_of[event]) is None:
                self._release(event, None, now, now)
                continue
            else:
                queue = own
                heappush(queue.ready, self._places[event])
            if not queue.waking and queue.ready and queue.ready[0] < queue.head + window:
                queue.waking = True
                heappush(events, (now if now > queue.free_at else queue.free_at, queue.wake))
        assert not any(self._waiting), "every edge follows the order in which the simulator ran, so there is no cycle"
        return Schedule(self._starts, self._holds, self._moves, self._end)

    def _start(self, queue: _Queue, now: float) -> None:
        place = heappop(queue.ready)
        queue.started[place] = True
        while queue.started[queue.head]:
            queue.head += 1
        task = queue.tasks[place]
        work = self._works[task]
        assert work is not None
        hold = self._throttled(queue, now, work.hold_us) if work.queue == "tensor" else work.hold_us
        self._starts[task], self._holds[task] = now, hold
        end = queue.free_at = now + hold
        if work.transfer:
            end = self._move(task, work.core, work.transfer, end)
        if end + work.delay_us > self._end:
            self._end = end + work.delay_us
        self._release(task, queue, end + work.own_delay_us, end + work.delay_us)

    def _throttled(self, queue: _Queue, now: float, hold: float) -> float:
        """The Tensor Engine starts slow, speeds up after a spell of steady work, and slows after as long a rest."""
        chip = self._chip
        longest_gap = chip.pause_us if queue.free_at < queue.warm_at else chip.warm_up_us
        if not queue.free_at or now - queue.free_at > longest_gap:
            queue.warm_at = now + chip.warm_up_us
        if now >= queue.warm_at:
            return hold
        cold = min(hold / chip.throttled_speed, queue.warm_at - now)
        return hold + cold * (1 - chip.throttled_speed)

    def _move(self, task: int, core: int, transfer: Transfer, issued: float) -> float:
        """Transfers take their DMA engines, and their share of HBM, in the order of issue."""
        engines = self._dma_free_at[core]
        start = max(issued, *engines[transfer.first : transfer.last])
        end = start + transfer.duration_us
        if transfer.hbm_bytes:
            self._hbm_free_at = max(self._hbm_free_at, issued) + transfer.hbm_bytes / self._chip.hbm_bytes_per_us
            end = max(end, self._hbm_free_at)
        engines[transfer.first : transfer.last] = [end] * (transfer.last - transfer.first)
        self._moves[task] = start, end
        return end

    def _release(self, task: int, queue: _Queue | None, for_own: float, for_others: float) -> None:
        ready_at, waiting, queue_of = self._ready_at, self._waiting, self._queue_of
        for follower in self._followers[task]:
            time = for_own if queue_of[follower] is queue else for_others
            if time > ready_at[follower]:
                ready_at[follower] = time
            waiting[follower] -= 1
            if not waiting[follower]:
                heappush(self._events, (ready_at[follower], follower))
