"""From a trace to tasks, each with the tasks that must finish before it starts."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from trnlab.timing.costs import Chip
from trnlab.timing.regions import Ledger, WholeLedger
from trnlab.timing.residence import Residence, Tile, peak_bytes
from trnlab.trace.enums import DMA, ON_CHIP, Space
from trnlab.trace.launch import Trace
from trnlab.trace.record import Allocation, Instruction
from trnlab.trace.targets import PSUM_BYTES

_State = tuple[Ledger | WholeLedger | None, Any, Any]
"""A tensor's ledger, and for a tile that the compiler places, its `Tile` and its `Residence`."""


@dataclass
class Graph:
    """Task `i` is instruction `i` of the trace. The tasks after those are spills, and joins, which take no time."""

    trace: Trace
    steps: dict[int, Instruction]
    """The instructions that the compiler keeps, by task. The others take no time."""
    needs: list[list[int]]
    positions: list[int]
    """Each task's place in the trace: its own, or that of the instruction that caused it."""
    followers: list[list[int]] = field(default_factory=list)
    """The reverse of `needs`."""
    spills: dict[int, int] = field(default_factory=dict)
    """The bytes per partition that each spill moves."""
    spilled: dict[int, Allocation] = field(default_factory=dict)
    """The tile that they belong to."""


def build_graph(trace: Trace, chip: Chip) -> Graph:
    """Of the chip's constants, only those for spills count here."""
    steps = dict(enumerate(trace.instructions))
    for position in trace.unread:
        del steps[position]
    graph = Graph(trace, steps, [[] for _ in trace.instructions], list(range(len(trace.instructions))))
    for core in range(trace.lnc):
        _CoreBuilder(graph, core, chip).build()
    _add_stated_order(graph)
    graph.followers = followers_of(graph.needs)
    return graph


def followers_of(needs: list[list[int]]) -> list[list[int]]:
    followers: list[list[int]] = [[] for _ in needs]
    for task, own in enumerate(needs):
        for need in own:
            followers[need].append(task)
    return followers


def _in_order_of_need(steps: list[tuple[int, Instruction]]) -> list[tuple[int, Instruction]]:
    """Program order, except that a tile is filled with a constant only when it is next used."""
    ordered: list[tuple[int, Instruction]] = []
    waiting: dict[Allocation, tuple[int, Instruction]] = {}
    in_stated_order = {other for _, step in steps for other in step.after}
    for entry in steps:
        step = entry[1]
        if waiting:
            for access in step.reads + step.writes:
                if access.allocation in waiting:
                    ordered.append(waiting.pop(access.allocation))
            if step.form.op == "branch":
                ordered += waiting.values()
                waiting.clear()
        if step.form.op == "memset" and _fills_a_tile(step) and step not in in_stated_order:
            waiting[step.writes[0].allocation] = entry
        else:
            ordered.append(entry)
    return ordered + list(waiting.values())


def _fills_a_tile(step: Instruction) -> bool:
    return step.writes[0].whole and not step.writes[0].allocation.address and not step.reads


class _CoreBuilder:
    """The cores meet only at barriers and exchanges, so each keeps its own account of shared HBM."""

    def __init__(self, graph: Graph, core: int, chip: Chip) -> None:
        self._graph, self._position = graph, 0
        self._steps = _in_order_of_need([entry for entry in graph.steps.items() if entry[1].core == core])
        self._uses: dict[Allocation, list[int]] = defaultdict(list)
        """The turns at which each tensor is used, until the first of them."""
        self._in_parts: set[Allocation] = set()
        for turn, (_, step) in enumerate(self._steps):
            for access in step.reads + step.writes:
                self._uses[access.allocation].append(turn)
                if not access.whole:
                    self._in_parts.add(access.allocation)
        writes = Counter(
            [w.allocation for _, step in self._steps for w in step.writes if w.allocation.space not in ON_CHIP]
        )
        self._changing = {tensor for tensor, count in writes.items() if count < len(self._uses[tensor])}
        """A tensor outside SBUF and PSUM needs a ledger only if it is both read and written."""
        self._by_hand = {space: Ledger(self._join) for space in ON_CHIP}
        self._memories = {space: self._residence(space, chip) for space in ON_CHIP}
        self._live: dict[Allocation, _State] = {}

    def _open(self, allocation: Allocation) -> _State:
        turns, memory = self._uses.pop(allocation), self._memories.get(allocation.space)
        state: _State
        if allocation.address:
            state = self._by_hand[allocation.space], None, None
        elif memory:
            ledger = Ledger(self._join) if allocation in self._in_parts else WholeLedger()
            state = ledger, Tile(allocation, turns), memory
        else:
            state = Ledger(self._join) if allocation in self._changing else None, None, None
        self._live[allocation] = state
        return state

    def _residence(self, space: Space, chip: Chip) -> Residence:
        """The compiler gets what lies above the tiles placed by hand, and is taken to find a quarter in their gaps."""
        whole = self._graph.trace.target.usable_sbuf_bytes if space is Space.sbuf else PSUM_BYTES
        top = max((t.address[1] + t.row_bytes for t in self._uses if t.address and t.space is space), default=0)
        capacity = max(whole - top, whole // 4)
        tiles = (entry for entry in self._uses.items() if entry[0].space is space and not entry[0].address)
        if space is Space.psum or peak_bytes(tiles, len(self._steps)) <= capacity:
            return Residence(capacity, 0, self._spill)
        return Residence(round(chip.crowded_sbuf_share * capacity), chip.spill_buffer_bytes, self._spill)

    def _join(self, tasks: list[int]) -> int:
        self._graph.needs.append(tasks)
        self._graph.positions.append(self._position)
        return len(self._graph.needs) - 1

    def _spill(self, tile: Allocation, size: int, needs: list[int]) -> int:
        task = self._join(needs)
        self._graph.spills[task], self._graph.spilled[task] = size, tile
        return task

    def build(self) -> None:
        iteration: list[int] = []
        branch: list[int] = []
        for turn, (task, step) in enumerate(self._steps):
            needs = self._graph.needs[task]
            self._add_operands(turn, task, step, needs)
            needs += branch
            if step.form.op == "branch":  # every engine takes it, so the iterations of a device loop do not overlap
                needs += iteration
                iteration, branch = [], [task]
            else:
                iteration.append(task)
        for ledger, _, _ in self._live.values():
            if ledger:
                ledger.close()
        for held in (self._live, self._by_hand, self._memories):  # which refer back to this builder
            held.clear()

    def _add_operands(self, turn: int, task: int, step: Instruction, needs: list[int]) -> None:
        self._position = task
        live, held = self._live, []
        for access in step.reads:
            ledger, tile, memory = state = live.get(access.allocation) or self._open(access.allocation)
            if tile:
                if not tile.is_settled:
                    memory.enter(tile, access, turn, needs)
                held.append(state)
            if ledger:
                ledger.read(access, task, needs)
        for access in step.writes:
            ledger, tile, memory = state = live.get(access.allocation) or self._open(access.allocation)
            if tile:
                if not tile.is_settled:
                    memory.enter(tile, access, turn, needs)
                if not tile.changed:
                    tile.changed = not self._loads_constants(step)
                held.append(state)
            if ledger:
                ledger.write(access, task, needs)
        for ledger, tile, memory in held:
            memory.leave(tile, task)
            if not tile.uses and ledger:
                ledger.close()
                del live[tile.allocation]
        while task in needs:  # an instruction that works in place
            needs.remove(task)

    def _loads_constants(self, step: Instruction) -> bool:
        return step.form.engine is DMA and len(step.reads) == 1 and not self._live[step.reads[0].allocation][0]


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
