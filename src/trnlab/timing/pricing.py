"""Each task's queue and time."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple, TypeVar

from trnlab.timing import collectives
from trnlab.timing.costs import CostTable
from trnlab.timing.cycles import compute_cycles, tensor_cycles
from trnlab.timing.graph import Graph
from trnlab.timing.transfers import TRANSFER_FACTS, Transfer, price_arrival, price_issue, price_spill, price_transfer
from trnlab.trace.collectives import COLLECTIVE
from trnlab.trace.dtypes import float32
from trnlab.trace.enums import DMA, SCALAR, TENSOR, Engine
from trnlab.trace.record import Allocation, Instruction

T = TypeVar("T")
_COMPUTE_FACTS = attrgetter("shape", "strides", "dtype", "allocation.space", "dynamic")
"""All that an engine's price takes from an operand."""


class Work(NamedTuple):
    core: int
    queue: str
    """An engine, or "scalar dge", the descriptor unit that works beside the Scalar Engine."""
    hold_us: float
    """How long it keeps the queue from other work."""
    own_delay_us: float
    """From then until the same engine can use the result."""
    delay_us: float
    """The same for other engines. For a DMA, both count from the end of the transfer."""
    transfer: Transfer | None = None


class Kind(NamedTuple):
    """Instructions that cost the same under any table."""

    step: Instruction
    """The first of them."""
    setting: str
    """What the instructions before it add or save: "repeated load", "new stationary", "new table", or nothing.
    A collective that both cores run as one has "once"."""
    spilled: int = 0
    """For the setting "spill", which stands for the spills that the instruction causes: the bytes per partition."""


class Kinds:
    """A graph's instructions by kind, so that a loop's are priced once, and a fit prices only the kinds again."""

    def __init__(self, graph: Graph, costs: CostTable) -> None:
        self.graph = graph
        self.kinds: list[Kind] = []
        self.of_task = [-1] * len(graph.positions)
        """The place in `kinds` of each task; -1 for those that take no time."""
        self._places: dict[object, int] = {}
        repeats: dict[tuple[str, Instruction], int] = {}
        setting_of = _Settings(graph, costs).of
        for turn, (task, step) in enumerate(graph.steps.items()):
            setting = setting_of(turn, step)
            if step.like is None:
                self.of_task[task] = self._place(step, setting)
            elif (place := repeats.get((setting, step.like))) is None:
                self.of_task[task] = repeats[setting, step.like] = self._place(step, setting)
            else:
                self.of_task[task] = place
        for task, size in graph.spills.items():
            step = graph.steps[graph.positions[task]]
            self.of_task[task] = self._places.setdefault((step.core, size), len(self.kinds))
            if self.of_task[task] == len(self.kinds):
                self.kinds.append(Kind(step, "spill", size))

    def _place(self, step: Instruction, setting: str) -> int:
        facts = TRANSFER_FACTS if step.form.engine is DMA else _COMPUTE_FACTS
        key = setting, step.form, step.core, *map(facts, step.writes + step.reads)
        place = self._places.setdefault(key, len(self.kinds))
        if place == len(self.kinds):
            self.kinds.append(Kind(step, setting))
        return place


class _Settings:
    """Goes through the instructions in program order."""

    def __init__(self, graph: Graph, costs: CostTable) -> None:
        self._costs = costs
        self._fresh: dict[Allocation, int] = defaultdict(int)
        """Writes to each tile that no matmul has waited for yet."""
        self._tables: dict[int, str] = {}
        """The activation table that each core holds."""
        self._loaded: dict[object, int] = {}
        self._writes = Counter([access.allocation for step in graph.steps.values() for access in step.writes])

    def of(self, turn: int, step: Instruction) -> str:
        form = step.form
        if form.engine is TENSOR:
            stationary = step.reads[0].allocation
            if not self._fresh[stationary]:
                return ""
            self._fresh[stationary] -= 1
            return "new stationary"
        for access in step.writes:
            self._fresh[access.allocation] += 1
        if form.engine is DMA:
            if form.mode == COLLECTIVE:
                return "once" if collectives.runs_once(step) else ""
            return "repeated load" if self._is_reload(turn, step) else ""
        return "new table" if form.mode and form.engine is SCALAR and self._switches_table(step) else ""

    def _switches_table(self, step: Instruction) -> bool:
        """The first table is loaded before the kernel needs it."""
        table = self._costs.activation_tables.get(step.form.mode, step.form.mode)
        if table is None:
            return False
        held, self._tables[step.core] = self._tables.get(step.core, table), table
        return held != table

    def _is_reload(self, turn: int, step: Instruction) -> bool:
        """Whether it fills a tile that nothing else writes with constant data that was loaded a moment ago."""
        if len(step.reads) != 1:
            return False
        dst, src = step.writes[0], step.reads[0]
        if (
            not dst.whole
            or src.allocation in self._writes
            or dst.allocation.address
            or self._writes[dst.allocation] > 1
        ):
            return False
        key = step.core, step.form.op, src.allocation, src.offset, src.shape, src.strides, dst.dtype
        if 0 < turn - self._loaded.setdefault(key, turn) <= self._costs.chip.reload_window:
            return True
        self._loaded[key] = turn
        return False


class Prices(NamedTuple):
    """What each task costs. A loop's tasks share their entries."""

    works: list[Work]
    places: list[int]
    """Each task's among those; -1 for a join, and for an instruction that the compiler drops."""

    def for_tasks(self, function: Callable[[Work], T], otherwise: T) -> list[T]:
        """A function of each task's work, which is called once for each entry."""
        return list(map([*map(function, self.works), otherwise].__getitem__, self.places))

    def of_tasks(self) -> list[Work | None]:
        return self.for_tasks(lambda work: work, None)


def price_kinds(kinds: Kinds, costs: CostTable) -> Prices:
    return Prices(list(map(_Pricer(kinds, costs).price, kinds.kinds)), kinds.of_task)


class _Pricer:
    def __init__(self, kinds: Kinds, costs: CostTable) -> None:
        self._costs, self._trace = costs, kinds.graph.trace
        self._chip = chip = costs.chip
        self._clocks = {
            "vector": chip.vector_mhz,
            "scalar": chip.scalar_mhz,
            "gpsimd": chip.gpsimd_mhz,
            "sync": chip.sync_mhz,
        }
        self._array_tiles: dict[object, set[object]] = defaultdict(set)
        for step, _, _ in kinds.kinds:
            if step.form.mode and step.form.engine is Engine.tensor:
                self._array_tiles[step.form.mode[1]].add(step.form.mode[0])

    def price(self, kind: Kind) -> Work:
        chip, (step, setting, spilled) = self._chip, kind
        engine = step.form.engine
        if setting == "spill":
            delay = chip.dma_latency_us
            return Work(step.core, "sync", chip.static_issue_us, delay, delay, price_spill(spilled, chip))
        if step.form.op in ("core_barrier", "branch"):
            delay = chip.branch_us if step.form.op == "branch" else chip.rendezvous_us
            return Work(step.core, engine.name, 0.0, delay, delay)
        if engine is Engine.tensor:
            return self._price_matmul(step, is_new=bool(setting))
        if step.form.mode == COLLECTIVE:
            return Work(step.core, COLLECTIVE, collectives.price_collective(step, self._trace, chip), 0.0, 0.0)
        if engine is Engine.dma:
            return self._price_dma(step, is_repeated=bool(setting))
        return self._price_compute(step, switches_table=bool(setting))

    def _price_dma(self, step: Instruction, is_repeated: bool) -> Work:
        chip = self._chip
        queue, hold = price_issue(step, chip)
        if is_repeated:
            hold *= chip.reload_issue_share
        delay = price_arrival(step, queue, chip)
        return Work(step.core, queue, hold, delay, delay, price_transfer(step, chip))

    def _price_matmul(self, step: Instruction, is_new: bool) -> Work:
        """Loading the stationary tile hides behind the matmul before, except just after a wait for that tile."""
        chip, cycles, stationary = self._chip, tensor_cycles(step, self._costs), step.reads[0]
        if is_new:
            each = chip.float32_stationary_cycles if stationary.dtype is float32 else chip.stationary_cycles
            cycles += each * stationary.free_size
        side_by_side = len(self._array_tiles[step.form.mode[1]]) if step.form.mode else 1
        delay = chip.array_depth_cycles / chip.tensor_mhz + chip.semaphore_us
        return Work(step.core, "tensor", cycles / side_by_side / chip.tensor_mhz, 0.0, delay)

    def _price_compute(self, step: Instruction, switches_table: bool) -> Work:
        """Little of an instruction's fixed cost holds its engine. The rest delays its result."""
        chip, queue = self._chip, step.form.engine.name
        cycles = compute_cycles(step, queue, self._costs)
        if self._is_strided(step):
            cycles *= chip.strided_slowdown
        cycles += {"vector": chip.access_cycles, "scalar": chip.scalar_access_cycles}.get(queue, 0)
        hold = cycles / self._clocks[queue] + chip.table_load_us * switches_table
        is_activation = queue == "scalar" and step.form.mode
        own_delay = (chip.activation_cycles if is_activation else chip.dependent_cycles) / self._clocks[queue]
        return Work(step.core, queue, hold, own_delay, own_delay + chip.semaphore_us)

    def _is_strided(self, step: Instruction) -> bool:
        limit = self._chip.strided_bytes
        for access in step.writes + step.reads:
            shape, axis = access.shape, len(access.shape) - 1
            while axis and shape[axis] == 1:
                axis -= 1
            if axis and not -limit <= access.strides[axis] <= limit:
                return True
        return False
