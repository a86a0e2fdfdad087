"""From a trace to tasks, each with the tasks that must finish before it starts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, pairwise
from operator import itemgetter

import numpy as np

from trnlab.timing.costs import Chip
from trnlab.timing.edges import Edges
from trnlab.timing.regions import Ledger, order_whole_uses
from trnlab.timing.residence import Residence, Tile, order_reuse
from trnlab.trace.columns import levels
from trnlab.trace.enums import DMA, ON_CHIP, Space
from trnlab.trace.launch import Trace
from trnlab.trace.record import Allocation, Instruction
from trnlab.trace.targets import PSUM_BYTES


@dataclass
class Graph:
    """Task `i` is instruction `i` of the trace. The tasks after those are spills, and joins, which take no time."""

    trace: Trace
    steps: dict[int, Instruction]
    """The instructions that the compiler keeps, by task. The others take no time."""
    edges: Edges
    positions: np.ndarray
    """Each task's place in the trace: its own, or that of the instruction that caused it."""
    spills: dict[int, int]
    """The bytes per partition that each spill moves."""
    spilled: dict[int, Allocation]
    """The tile that they belong to."""

    @cached_property
    def needs(self) -> list[list[int]]:
        """The edges by task."""
        items, bounds, _ = self.edges.needs_of_each(len(self.positions))
        return [list(items[first:last]) for first, last in pairwise(bounds)]


@dataclass
class _Added:
    """The tasks that are not instructions."""

    first: int
    positions: list[int] = field(default_factory=list)
    needs: list[int] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)
    spills: dict[int, int] = field(default_factory=dict)
    spilled: dict[int, Allocation] = field(default_factory=dict)
    cause: int = 0
    """The instruction that is being looked at."""

    def join(self, tasks: list[int]) -> int:
        self.needs += tasks
        self.counts.append(len(tasks))
        self.positions.append(self.cause)
        return self.first + len(self.counts) - 1

    def spill(self, tile: Allocation, size: int, needs: list[int]) -> int:
        task = self.join(needs)
        self.spills[task], self.spilled[task] = size, tile
        return task


def build_graph(trace: Trace, chip: Chip) -> Graph:
    """Of the chip's constants, only those for spills count here."""
    steps, added = dict(enumerate(trace.instructions)), _Added(len(trace.instructions))
    is_kept = np.ones(added.first, bool)
    for position in trace.unread:
        del steps[position]
        is_kept[position] = False
    stated = {task: step for task, step in enumerate(trace.instructions) if step.after or step.partner}
    parts = []
    for core in range(trace.lnc):
        own = np.flatnonzero(is_kept & (trace.columns.core == core))
        waited_for = {
            other for task, step in stated.items() if step.core == core and is_kept[task] for other in step.after
        }
        parts += _CoreBuilder(trace, _in_order_of_need(trace, own, waited_for), chip, added).edges()
    positions = np.append(np.arange(added.first), np.array(added.positions, np.int64))
    edges = Edges.joined([*parts, Edges.of(added.needs, np.arange(added.first, len(positions)), added.counts)])
    edges = edges.where(edges.needs != edges.tasks)  # an instruction may work in place
    if stated:
        edges = _with_stated_order(edges, trace.instructions, stated)
    return Graph(trace, steps, edges, positions, added.spills, added.spilled)


def _uses(trace: Trace, tasks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The operands of these instructions, each one's reads before its writes, and the turn of each operand."""
    columns, turn_of = trace.columns, np.full(len(trace.instructions), -1)
    turn_of[tasks] = np.arange(len(tasks))
    turns = turn_of[columns.position]
    uses = np.flatnonzero(turns >= 0)
    uses = uses[np.argsort(2 * turns[uses] + columns.is_write[uses], kind="stable")]
    return uses, turns[uses]


def _in_order_of_need(trace: Trace, tasks: np.ndarray, waited_for: set[Instruction]) -> np.ndarray:
    """Program order, except that a tile is filled with a constant only when it is next used, or before a branch."""
    columns, steps = trace.columns, trace.instructions
    memsets = np.flatnonzero(columns.has_form(lambda form: form.op == "memset")[tasks]).tolist()
    fills = [turn for turn in memsets if _fills_a_tile(step := steps[tasks[turn]]) and step not in waited_for]
    if not fills:
        return tasks
    uses, turns = _uses(trace, tasks)
    by_tensor, following = np.argsort(columns.tensor[uses], kind="stable"), np.full(len(uses), len(uses))
    is_same = np.diff(columns.tensor[uses[by_tensor]]) == 0
    following[by_tensor[:-1][is_same]] = by_tensor[1:][is_same]
    next_use = following[np.searchsorted(turns, fills)]
    next_turn = np.append(turns, len(tasks))[next_use]
    branches = np.append(np.flatnonzero(columns.has_form(lambda form: form.op == "branch")[tasks]), len(tasks))
    next_branch = branches[np.searchsorted(branches, fills)]
    before, among = np.arange(len(tasks)), np.full(len(tasks), len(uses) + 1)
    before[fills] = np.minimum(next_turn, next_branch)
    among[fills] = np.where(next_turn <= next_branch, next_use, len(uses))
    return np.asarray(tasks[np.lexsort((among, before))])


def _fills_a_tile(step: Instruction) -> bool:
    return step.writes[0].whole and not step.writes[0].allocation.address and not step.reads


class _CoreBuilder:
    """The cores meet only at barriers and exchanges, so each keeps its own account of shared HBM."""

    def __init__(self, trace: Trace, order: np.ndarray, chip: Chip, added: _Added) -> None:
        self._trace, self._order, self._chip, self._added = trace, order, chip, added
        self._columns = columns = trace.columns
        self._uses, self._turns = _uses(trace, order)
        self._tasks, self._tensors = order[self._turns], columns.tensor[self._uses]
        self._is_write = columns.is_write[self._uses]
        is_changing = self._has_a_use(self._is_write) & self._has_a_use(~self._is_write)
        self._is_ordered = is_changing | columns.is_in(*ON_CHIP)
        """The uses of a tensor outside SBUF and PSUM wait for each other only if it is both read and written."""

    def edges(self) -> list[Edges]:
        in_parts = self._has_a_use(~self._columns.is_whole[self._uses]) | self._columns.is_placed
        whole = (self._is_ordered & ~in_parts)[self._tensors]
        return [
            order_whole_uses(self._tensors[whole], self._tasks[whole], self._is_write[whole]),
            self._order_regions((self._is_ordered & in_parts)[self._tensors]),
            *self._share_memories(),
            self._order_iterations(),
        ]

    def _has_a_use(self, among: np.ndarray) -> np.ndarray:
        """Of each tensor."""
        return np.bincount(self._tensors[among], minlength=len(self._columns.allocations)) > 0

    def _order_regions(self, chosen: np.ndarray) -> Edges:
        uses, tasks, added = self._uses[chosen], self._tasks[chosen], self._added
        is_last = np.zeros(len(uses), bool)
        is_last[self._columns.lives(uses).last] = True
        ledgers: dict[Allocation | Space, Ledger] = defaultdict(lambda: Ledger(added.join))
        needs: list[int] = []
        ends = [0]
        flags = self._is_write[chosen].tolist(), is_last.tolist()
        for access, task, is_write, ends_here in zip(self._columns.regions(uses), tasks.tolist(), *flags, strict=True):
            tensor, added.cause = access.allocation, task
            ledger = ledgers[tensor.space if tensor.address else tensor]
            if is_write:
                ledger.write(access, task, needs)
            else:
                ledger.read(access, task, needs)
            ends.append(len(needs))
            if ends_here and not tensor.address:
                ledgers.pop(tensor).close()
        for ledger in ledgers.values():
            ledger.close()
        return Edges.of(needs, tasks, np.diff(ends))

    def _share_memories(self) -> Iterator[Edges]:
        columns, chip, spill = self._columns, self._chip, self._added.spill
        crowded: dict[Space, Residence] = {}
        for space in ON_CHIP:
            capacity, chosen = self._capacity(space), (columns.is_in(space) & ~columns.is_placed)[self._tensors]
            uses, turns = self._uses[chosen], self._turns[chosen]
            lives = columns.lives(uses)
            in_use = levels(turns[lives.first], turns[lives.last], columns.footprint[lives.tensors], len(self._order))
            if in_use.max() <= capacity:
                yield order_reuse(columns, uses, self._tasks[chosen], lives, capacity)
            elif space is Space.psum:
                crowded[space] = Residence(capacity, 0, spill)
            else:
                crowded[space] = Residence(round(chip.crowded_sbuf_share * capacity), chip.spill_buffer_bytes, spill)
        if crowded:
            yield self._crowd(crowded)

    def _capacity(self, space: Space) -> int:
        """The compiler gets what lies above the tiles placed by hand, and is taken to find a quarter in their gaps."""
        columns = self._columns
        is_placed = (columns.is_in(space) & columns.is_placed)[self._tensors]
        placed = map(columns.allocations.__getitem__, np.unique(self._tensors[is_placed]))
        top = max((tile.address[1] + tile.row_bytes for tile in placed if tile.address), default=0)
        whole = self._trace.target.usable_sbuf_bytes if space is Space.sbuf else PSUM_BYTES
        return max(whole - top, whole // 4)

    def _crowd(self, memories: dict[Space, Residence]) -> Edges:
        """Follow each use of a tile in the memories that have to spill."""
        columns = self._columns
        chosen = (columns.is_in(*memories) & ~columns.is_placed)[self._tensors]
        turns, is_write = self._turns[chosen].tolist(), self._is_write[chosen].tolist()
        uses = list(zip(turns, columns.regions(self._uses[chosen]), is_write, strict=True))
        by_tile: dict[Allocation, list[int]] = defaultdict(list)
        for turn, access, _ in uses:
            by_tile[access.allocation].append(turn)
        tiles = {tile: (Tile(tile, own), memories[tile.space]) for tile, own in by_tile.items()}
        constants = {columns.allocations[tensor] for tensor in np.flatnonzero(~self._is_ordered)}
        order = self._order.tolist()
        needs: list[int] = []
        tasks: list[int] = []
        for turn, operands in groupby(uses, itemgetter(0)):
            task = self._added.cause = order[turn]
            held = []
            for _, access, writes in operands:
                tile, memory = tiles[access.allocation]
                if not tile.is_settled:
                    memory.enter(tile, access, turn, needs)
                if writes and not tile.changed:
                    tile.changed = not _loads(self._trace.instructions[task], constants)
                held.append((tile, memory))
            for tile, memory in held:
                memory.leave(tile, task)
            tasks += [task] * (len(needs) - len(tasks))
        return Edges.of(needs, tasks)

    def _order_iterations(self) -> Edges:
        """Every engine takes a branch, so the iterations of a device loop do not overlap.

        That is the order of one tensor's uses, if each branch writes it and every other instruction reads it.
        """
        is_branch = self._columns.has_form(lambda form: form.op == "branch")[self._order]
        return order_whole_uses(np.zeros_like(self._order), self._order, is_branch)


def _loads(step: Instruction, sources: set[Allocation]) -> bool:
    return step.form.engine is DMA and len(step.reads) == 1 and step.reads[0].allocation in sources


def _with_stated_order(edges: Edges, steps: list[Instruction], stated: dict[int, Instruction]) -> Edges:
    """Add the kernel's own edges, and make each half of a barrier or exchange wait for the other half's inputs."""
    positions = {step: task for task, step in enumerate(steps)}
    asked = [(positions[other], task) for task, step in stated.items() for other in step.after]
    own = Edges(*np.array(asked, np.int64).reshape(-1, 2).T)
    # An edge against program order asks only for a reordering, which the scheduler makes where it pays.
    edges = Edges.joined([edges, own.where(own.needs < own.tasks)])
    halves = {positions[step.partner]: task for task, step in stated.items() if step.partner}
    theirs = edges.where(np.isin(edges.tasks, list(halves)))
    return Edges.joined([edges, Edges.of(theirs.needs, [halves[task] for task in theirs.tasks.tolist()])])
