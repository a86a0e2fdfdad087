"""Each task's queue and time."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import NamedTuple

from trnlab.timing.costs import CostTable
from trnlab.timing.cycles import compute_cycles, tensor_cycles
from trnlab.timing.graph import Graph
from trnlab.timing.transfers import Transfer, price_issue, price_spill, price_transfer, transfer_form
from trnlab.trace.dtypes import float32
from trnlab.trace.enums import Engine, Space
from trnlab.trace.launch import Trace
from trnlab.trace.record import Allocation, Instruction


class Work(NamedTuple):
    position: int
    """Of the instruction in the trace; for a spill, of the one that caused it."""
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


def price_graph(graph: Graph, costs: CostTable) -> list[Work | None]:
    """One entry for each task; None for a join."""
    pricer, chip = _Pricer(graph.trace, costs), costs.chip
    steps = graph.trace.instructions
    works: list[Work | None] = [pricer.price(position, step) for position, step in enumerate(steps)]
    works += [None] * (len(graph.needs) - len(works))
    for task, size in graph.spills.items():
        position, delay = graph.positions[task], chip.dma_latency_us
        works[task] = Work(
            position, steps[position].core, "sync", chip.least_issue_us, delay, delay, price_spill(size, chip)
        )
    return works


def _compute_form(step: Instruction) -> object:
    """Equal for two instructions only if they cost the same, so that a loop's are priced once."""
    form: list[object] = [step.form]
    for access in step.writes + step.reads:
        form += access.shape, access.strides, access.dtype, access.allocation.space, access.dynamic
    return tuple(form)


class _Pricer:
    def __init__(self, trace: Trace, costs: CostTable) -> None:
        self._costs = costs
        self._chip = chip = costs.chip
        self._clocks = {
            "vector": chip.vector_mhz,
            "scalar": chip.scalar_mhz,
            "gpsimd": chip.gpsimd_mhz,
            "sync": chip.sync_mhz,
        }
        self._load: list[dict[str, float]] = [defaultdict(float) for _ in range(trace.lnc)]
        self._fresh: dict[Allocation, int] = defaultdict(int)
        """Writes to each tile that no matmul has waited for yet."""
        self._tables: dict[int, str] = {}
        """The activation table that each core holds."""
        self._dma_prices: dict[object, tuple[str, float, Transfer]] = {}
        self._compute_prices: dict[object, list[tuple[str, float]]] = {}
        self._loaded: dict[object, int] = {}
        self._writes: Counter[Allocation] = Counter(
            [access.allocation for step in trace.instructions for access in step.writes]
        )
        self._array_tiles: dict[object, set[object]] = defaultdict(set)
        for step in trace.instructions:
            if step.form.mode and step.form.engine is Engine.tensor:
                self._array_tiles[step.form.mode[1]].add(step.form.mode[0])

    def price(self, position: int, step: Instruction) -> Work:
        chip, engine = self._chip, step.form.engine
        if step.form.op in ("core_barrier", "branch"):
            return Work(position, step.core, engine.name, 0.0, chip.rendezvous_us, chip.rendezvous_us)
        if engine is Engine.tensor:
            return self._price_matmul(position, step)
        for access in step.writes:
            self._fresh[access.allocation] += 1
        if engine is Engine.dma:
            return self._price_dma(position, step)
        return self._price_compute(position, step)

    def _price_dma(self, position: int, step: Instruction) -> Work:
        chip, form = self._chip, transfer_form(step)
        prices = self._dma_prices.get(form)
        if prices is None:
            prices = self._dma_prices[form] = *price_issue(step, chip), price_transfer(step, chip)
        queue, hold, transfer = prices
        if self._is_reload(position, step):
            hold *= chip.reload_issue_share
        self._load[step.core][queue] += hold
        delay = chip.dma_latency_us + (chip.software_latency_us if queue == "gpsimd" else 0)
        return Work(position, step.core, queue, hold, delay, delay, transfer)

    def _price_matmul(self, position: int, step: Instruction) -> Work:
        """Loading the stationary tile hides behind the matmul before, except just after a wait for that tile."""
        chip, cycles, stationary = self._chip, tensor_cycles(step, self._costs), step.reads[0]
        if self._fresh[stationary.allocation]:
            self._fresh[stationary.allocation] -= 1
            passes = self._costs.row("tensor", "nc_matmul")["float32"] if stationary.dtype is float32 else 1
            cycles += chip.stationary_cycles * stationary.free_size * passes
        side_by_side = len(self._array_tiles[step.form.mode[1]]) if step.form.mode else 1
        delay = chip.array_depth_cycles / chip.tensor_mhz + chip.semaphore_us
        return Work(position, step.core, "tensor", cycles / side_by_side / chip.tensor_mhz, 0.0, delay)

    def _price_compute(self, position: int, step: Instruction) -> Work:
        """Where the compiler may choose, the engine that has had less to do so far gets the instruction."""
        chip, load, key = self._chip, self._load[step.core], _compute_form(step)
        choices = self._compute_prices.get(key)
        if choices is None:
            engines = filter(None, (step.form.engine, step.form.alternative))
            choices = self._compute_prices[key] = [(engine.name, self._hold(step, engine.name)) for engine in engines]
        (queue, hold), (other, other_hold) = choices[0], choices[-1]
        if load[other] + other_hold < load[queue] + hold:
            queue, hold = other, other_hold
        if step.form.mode and queue == "scalar" and self._switches_table(step):
            hold += chip.table_load_us
        load[queue] += hold
        own_delay = chip.dependent_cycles / self._clocks[queue]
        return Work(position, step.core, queue, hold, own_delay, own_delay + chip.semaphore_us)

    def _hold(self, step: Instruction, queue: str) -> float:
        cycles = compute_cycles(step, queue, self._costs)
        if self._is_strided(step):
            cycles *= self._chip.strided_slowdown
        if queue == "vector":
            spaces = [access.allocation.space for access in step.writes + step.reads]
            cycles += self._chip.access_cycles * (2 if Space.psum in spaces and Space.sbuf in spaces else 1)
        elif queue == "scalar":
            cycles += self._chip.scalar_access_cycles
        return cycles / self._clocks[queue]

    def _switches_table(self, step: Instruction) -> bool:
        """In program order. The first table is loaded before the kernel needs it."""
        table = self._costs.activation_tables.get(step.form.mode, step.form.mode)
        if table is None:
            return False
        held, self._tables[step.core] = self._tables.get(step.core, table), table
        return held != table

    def _is_strided(self, step: Instruction) -> bool:
        limit = self._chip.strided_bytes
        for access in step.writes + step.reads:
            shape, axis = access.shape, len(access.shape) - 1
            while axis and shape[axis] == 1:
                axis -= 1
            if axis and not -limit <= access.strides[axis] <= limit:
                return True
        return False

    def _is_reload(self, position: int, step: Instruction) -> bool:
        """Whether it fills a tile that nothing else writes with constant data that was loaded a moment ago."""
        if len(step.reads) != 1:
            return False
        dst, src = step.writes[0], step.reads[0]
        if not dst.whole or dst.allocation.address or self._writes[dst.allocation] > 1 or self._writes[src.allocation]:
            return False
        key = step.core, step.form.op, src.allocation, src.offset, src.shape, src.strides, dst.dtype
        if key in self._loaded and position - self._loaded[key] <= self._chip.reload_window:
            return True
        self._loaded[key] = position
        return False
