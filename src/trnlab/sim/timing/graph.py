"""From a stream to tasks, each with the tasks that must finish before it starts."""

from __future__ import annotations

from dataclasses import dataclass, field

from trnlab.sim.enums import Space
from trnlab.sim.stream import Allocation, Instruction, Stream
from trnlab.sim.targets import PSUM_BYTES
from trnlab.sim.timing.regions import Ledger
from trnlab.sim.timing.residence import Residence, Tile


@dataclass
class Graph:
    """Task `i` is instruction `i` of the stream. The tasks after those are spills, and joins, which take no time."""

    stream: Stream
    needs: list[list[int]]
    spills: dict[int, tuple[int, int]] = field(default_factory=dict)
    """For each spill: the instruction that caused it, and its bytes per partition."""


def build_graph(stream: Stream) -> Graph:
    graph = Graph(stream, [[] for _ in stream.instructions])
    for core in range(stream.lnc):
        _CoreBuilder(graph, core).build()
    _add_stated_order(graph)
    return graph


class _CoreBuilder:
    """The cores meet only at barriers and exchanges, so each keeps its own account of shared HBM."""

    def __init__(self, graph: Graph, core: int) -> None:
        self._graph, self._position = graph, 0
        self._steps = [(task, step) for task, step in enumerate(graph.stream.instructions) if step.core == core]
        self._ledgers: dict[Allocation, Ledger] = {}
        self._tiles: dict[Allocation, tuple[Tile, Residence]] = {}
        self._survey()

    def _survey(self) -> None:
        """Find each tile's uses, and open a ledger for whatever is on chip, or both read and written."""
        capacity = {Space.sbuf: self._graph.stream.target.usable_sbuf_bytes, Space.psum: PSUM_BYTES}
        uses: dict[Allocation, list[int]] = {}
        read, written = set(), set()
        for task, step in self._steps:
            for access in step.reads:
                uses.setdefault(access.allocation, []).append(task)
                read.add(access.allocation)
            for access in step.writes:
                uses.setdefault(access.allocation, []).append(task)
                written.add(access.allocation)
        placed = {space: Ledger(size, self._join) for space, size in capacity.items()}
        unplaced = dict(capacity)
        for allocation in uses:
            if allocation.address is not None:
                self._ledgers[allocation] = placed[allocation.space]
                left = capacity[allocation.space] - allocation.address[1] - allocation.row_bytes
                unplaced[allocation.space] = min(unplaced[allocation.space], left)
            elif allocation.on_chip or (allocation in read and allocation in written):
                self._ledgers[allocation] = Ledger(allocation.row_bytes, self._join)
        # The compiler can fill the gaps between tiles placed by hand, so some room is always left.
        memories = {space: Residence(max(unplaced[space], capacity[space] // 4), self._spill) for space in capacity}
        for allocation, tasks in uses.items():
            if allocation.space in memories and allocation.address is None:
                self._tiles[allocation] = Tile(allocation, tasks), memories[allocation.space]

    def _join(self, tasks: list[int]) -> int:
        self._graph.needs.append(tasks)
        return len(self._graph.needs) - 1

    def _spill(self, size: int, needs: list[int]) -> int:
        task = self._join(needs)
        self._graph.spills[task] = self._position, size
        return task

    def build(self) -> None:
        trip: list[int] = []
        branch: list[int] = []
        for task, step in self._steps:
            needs = self._graph.needs[task]
            self._add_operands(task, step, needs)
            needs += branch
            if step.op == "branch":  # every engine takes it, so the trips of a device loop do not overlap
                needs += trip
                trip, branch = [], [task]
            else:
                trip.append(task)

    def _add_operands(self, task: int, step: Instruction, needs: list[int]) -> None:
        self._position = task
        ledgers, tiles, held = self._ledgers, self._tiles, []
        for access in step.reads + step.writes:
            if entry := tiles.get(access.allocation):
                tile, memory = entry
                needs += memory.enter(tile, access, task)
                held.append(entry)
        for access in step.reads:
            if ledger := ledgers.get(access.allocation):
                ledger.read(access, task, needs)
        for access in step.writes:
            if ledger := ledgers.get(access.allocation):
                ledger.write(access, task, needs)
        for tile, memory in held:
            memory.leave(tile, task)
        while task in needs:  # an instruction that works in place
            needs.remove(task)


def _add_stated_order(graph: Graph) -> None:
    """Add the kernel's own edges, and make each half of a barrier or exchange wait for the other half's inputs."""
    steps = graph.stream.instructions
    stated = [(task, step) for task, step in enumerate(steps) if step.after or step.partner]
    positions = {step: task for task, step in enumerate(steps)} if stated else {}
    for task, step in stated:
        # An edge against program order asks only for a reordering, which the scheduler makes where it pays.
        graph.needs[task] += [positions[other] for other in step.after if positions[other] < task]
    theirs = {task: list(graph.needs[positions[step.partner]]) for task, step in stated if step.partner}
    for task, needs in theirs.items():
        graph.needs[task] += needs
