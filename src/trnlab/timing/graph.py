"""From a trace to tasks, each with the tasks that must finish before it starts."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from trnlab.timing.regions import Ledger
from trnlab.timing.residence import Residence, Tile
from trnlab.trace.enums import ON_CHIP, Engine, Space
from trnlab.trace.launch import Trace
from trnlab.trace.record import Allocation, Instruction
from trnlab.trace.targets import PSUM_BYTES


@dataclass
class Graph:
    """Task `i` is instruction `i` of the trace. The tasks after those are spills, and joins, which take no time."""

    trace: Trace
    needs: list[list[int]]
    positions: list[int]
    """Each task's place in the trace: its own, or that of the instruction that caused it."""
    followers: list[list[int]] = field(default_factory=list)
    """The reverse of `needs`."""
    order: list[int] = field(default_factory=list)
    """The instructions and spills, most urgent first."""
    spills: dict[int, int] = field(default_factory=dict)
    """The bytes per partition that each spill moves."""


def build_graph(trace: Trace) -> Graph:
    graph = Graph(trace, [[] for _ in trace.instructions], list(range(len(trace.instructions))))
    for core in range(trace.lnc):
        _CoreBuilder(graph, core).build()
    _add_stated_order(graph)
    graph.followers = [[] for _ in graph.needs]
    for task, needs in enumerate(graph.needs):
        for need in needs:
            graph.followers[need].append(task)
    graph.order = _by_urgency(graph)
    return graph


def _by_urgency(graph: Graph) -> list[int]:
    """Program order, except that a DMA into SBUF ranks just before the first task that waits for it."""
    steps, positions = graph.trace.instructions, graph.positions
    ranks = [float(position) for position in positions]
    for task in graph.spills:
        ranks[task] -= 0.25
    for task, step in enumerate(steps):
        if (
            step.form.engine is Engine.dma
            and graph.followers[task]
            and step.writes[0].allocation.on_chip
            and not step.partner
        ):
            ranks[task] = max(task, min(map(positions.__getitem__, graph.followers[task])) - 0.5)
    return sorted([*range(len(steps)), *graph.spills], key=ranks.__getitem__)


class _CoreBuilder:
    """The cores meet only at barriers and exchanges, so each keeps its own account of shared HBM."""

    def __init__(self, graph: Graph, core: int) -> None:
        self._graph, self._position = graph, 0
        self._steps = [(task, step) for task, step in enumerate(graph.trace.instructions) if step.core == core]
        self._ledgers: dict[Allocation, Ledger] = {}
        self._tiles: dict[Allocation, tuple[Tile, Residence]] = {}
        self._survey()

    def _survey(self) -> None:
        """Find each tile's uses. A tensor in HBM needs a ledger only if it is both read and written."""
        uses: dict[Allocation, list[int]] = defaultdict(list)
        read, written = set(), set()
        for task, step in self._steps:
            for access in step.reads:
                uses[access.allocation].append(task)
                read.add(access.allocation)
            for access in step.writes:
                uses[access.allocation].append(task)
                written.add(access.allocation)
        placed = [allocation for allocation in uses if allocation.address]
        sbuf = self._residence(Space.sbuf, self._graph.trace.target.usable_sbuf_bytes, placed)
        psum = self._residence(Space.psum, PSUM_BYTES, placed)
        by_hand = {space: Ledger(self._join) for space in ON_CHIP}
        for allocation, tasks in uses.items():
            if allocation.address:
                self._ledgers[allocation] = by_hand[allocation.space]
            elif allocation.space in ON_CHIP:
                self._ledgers[allocation] = Ledger(self._join)
                self._tiles[allocation] = Tile(allocation, tasks), sbuf if allocation.space is Space.sbuf else psum
            elif allocation in read and allocation in written:
                self._ledgers[allocation] = Ledger(self._join)

    def _residence(self, space: Space, capacity: int, placed: list[Allocation]) -> Residence:
        """The compiler gets what lies above the tiles placed by hand, and is taken to find a quarter in their gaps."""
        top = max((t.address[1] + t.row_bytes for t in placed if t.address and t.space is space), default=0)
        return Residence(max(capacity - top, capacity // 4), self._spill)

    def _join(self, tasks: list[int]) -> int:
        self._graph.needs.append(tasks)
        self._graph.positions.append(self._position)
        return len(self._graph.needs) - 1

    def _spill(self, size: int, needs: list[int]) -> int:
        task = self._join(needs)
        self._graph.spills[task] = size
        return task

    def build(self) -> None:
        iteration: list[int] = []
        branch: list[int] = []
        for task, step in self._steps:
            needs = self._graph.needs[task]
            self._add_operands(task, step, needs)
            needs += branch
            if step.form.op == "branch":  # every engine takes it, so the iterations of a device loop do not overlap
                needs += iteration
                iteration, branch = [], [task]
            else:
                iteration.append(task)
        for ledger in self._ledgers.values():
            ledger.close()
        self._ledgers.clear()  # both refer back to this builder, which holds the whole trace
        self._tiles.clear()

    def _add_operands(self, task: int, step: Instruction, needs: list[int]) -> None:
        self._position = task
        ledgers, tiles, held = self._ledgers, self._tiles, []
        for access in step.reads + step.writes:
            if entry := tiles.get(access.allocation):
                tile, memory = entry
                memory.enter(tile, access, task, needs)
                held.append(entry)
        for access in step.reads:
            if ledger := ledgers.get(access.allocation):
                ledger.read(access, task, needs)
        for access in step.writes:
            if ledger := ledgers.get(access.allocation):
                ledger.write(access, task, needs)
                if entry := tiles.get(access.allocation):
                    entry[0].writer = task
                    entry[0].computed |= not self._loads_constants(step)
        for tile, memory in held:
            memory.leave(tile, task)
        while task in needs:  # an instruction that works in place
            needs.remove(task)

    def _loads_constants(self, step: Instruction) -> bool:
        return step.form.engine is Engine.dma and len(step.reads) == 1 and step.reads[0].allocation not in self._ledgers


def _add_stated_order(graph: Graph) -> None:
    """Add the kernel's own edges, and make each half of a barrier or exchange wait for the other half's inputs."""
    steps = graph.trace.instructions
    stated = [(task, step) for task, step in enumerate(steps) if step.after or step.partner]
    positions = {step: task for task, step in enumerate(steps)} if stated else {}
    for task, step in stated:
        # An edge against program order asks only for a reordering, which the scheduler makes where it pays.
        graph.needs[task] += [positions[other] for other in step.after if positions[other] < task]
    theirs = {task: list(graph.needs[positions[step.partner]]) for task, step in stated if step.partner}
    for task, needs in theirs.items():
        graph.needs[task] += needs
