"""The estimate of one launch: schedule its trace, then sum up by engine and by line."""

from __future__ import annotations

import gc
from collections import defaultdict
from collections.abc import Iterable

from trnlab.timing.accounts import Accounts
from trnlab.timing.cost_files import Costs, cost_table
from trnlab.timing.costs import Chip, CostTable
from trnlab.timing.cycles import tensor_cycles
from trnlab.timing.graph import Graph, build_graph
from trnlab.timing.pricing import Work, price_graph
from trnlab.timing.results import ENGINES, Estimate, Span
from trnlab.timing.schedule import Schedule, run_schedule
from trnlab.trace.dtypes import float32
from trnlab.trace.launch import Trace
from trnlab.trace.record import Instruction
from trnlab.trace.targets import PARTITIONS


def estimate(trace: Trace, costs: Costs = None) -> Estimate:
    """Price a trace under a cost table, or the path of one; by default, under the bundled table of its chip."""
    if not isinstance(trace, Trace):
        raise TypeError(f"estimate takes a launch's trace, not a {type(trace).__name__}")
    if not trace.finished:
        raise ValueError(f"{trace.name} stopped before its end, so its trace has no estimate")
    table = cost_table(trace.target.name, costs)
    collecting = gc.isenabled()
    gc.disable()  # hardly anything made here is garbage before the end, and looking would take a third of the time
    try:
        return _estimate(trace, table)
    finally:
        if collecting:
            gc.enable()


def _estimate(trace: Trace, costs: CostTable) -> Estimate:
    chip = costs.chip
    graph = build_graph(trace)
    works = price_graph(graph, costs)
    schedule = run_schedule(graph, works, chip)
    latency = chip.launch_us + schedule.end_us
    timeline, accounts = _account(graph, works, schedule, chip)
    lines, calls = accounts.costs()
    busy = {engine: time / latency for engine, time in _busy_us(timeline, trace.lnc).items()}
    hbm_bytes = sum(work.transfer.hbm_bytes for work in works if work and work.transfer)
    return Estimate(
        latency_us=latency,
        launch_us=chip.launch_us,
        model_version=costs.version,
        busy=busy,
        bottleneck=_bottleneck(busy, timeline),
        hbm_bytes=hbm_bytes,
        flops=sum(step.flops for step in trace.instructions),
        roofline_us=_roofline_us(trace, hbm_bytes, costs),
        lines=lines,
        calls=calls,
        timeline=tuple(timeline),
        caveats=(*trace.caveats, *_caveats(graph)),
    )


def _account(graph: Graph, works: list[Work | None], schedule: Schedule, chip: Chip) -> tuple[list[Span], Accounts]:
    """A line is charged what its instructions cost, not what they waited, so it moves only when the line does."""
    steps, launch = graph.trace.instructions, chip.launch_us
    timeline: list[Span] = []
    accounts = Accounts(graph.trace)
    for task, work in enumerate(works):
        if work is None:
            continue
        step, core, transfer = steps[work.position], work.core, work.transfer
        op = step.form.op if task == work.position else "spill"
        file, line = step.stack.site
        start, hold = launch + schedule.starts[task], schedule.holds[task]
        if transfer is None:
            timeline.append(Span(core, work.queue, op, start, hold, file, line))
            accounts.charge(step, op, work.queue, core, work.hold_us or work.delay_us, 0)
            continue
        begun, ended = schedule.moves[task]
        timeline.append(Span(core, work.queue, op, start, hold, file, line, issues=True))
        timeline.append(Span(core, "dma", op, launch + begun, ended - begun, file, line))
        accounts.charge(step, op, "dma", core, max(hold, transfer.duration_us), transfer.nbytes)
    return timeline, accounts


def _busy_us(timeline: list[Span], lnc: int) -> dict[str, float]:
    """DMA counts as busy while descriptors are generated or data moves."""
    intervals: dict[tuple[str, int], list[tuple[float, float]]] = defaultdict(list)
    for core, engine, _, start, duration, _, _, issues in timeline:
        intervals[engine, core].append((start, duration))
        if issues:
            intervals["dma", core].append((start, duration))
    return {engine: max(_covered(intervals[engine, core]) for core in range(lnc)) for engine in ENGINES}


def _bottleneck(busy: dict[str, float], timeline: list[Span]) -> str:
    """The busiest engine. Where that is GpSimd and it mostly generates descriptors, the DMAs are to blame."""
    engine = max(busy, key=busy.__getitem__)
    if engine == "gpsimd" and sum(s.duration_us * (1 if s.issues else -1) for s in timeline if s.engine == engine) > 0:
        return "dma"
    return engine


def _covered(intervals: Iterable[tuple[float, float]]) -> float:
    total = reached = 0.0
    for start, duration in sorted(intervals):
        if (end := start + duration) > reached:
            total += duration if start > reached else end - reached
            reached = end
    return total


def _roofline_us(trace: Trace, hbm_bytes: int, costs: CostTable) -> float:
    """The least time for the launch's FLOPs or its HBM traffic, at the peak rates of all of its cores."""
    bandwidth, peak_flops = costs.chip.peak_rates(trace.lnc)
    flops = sum(step.flops / _relative_peak(step, costs) for step in trace.instructions if step.flops)
    return max(hbm_bytes / bandwidth, flops / peak_flops)


def _relative_peak(step: Instruction, costs: CostTable) -> float:
    """The Tensor Engine's peak for a matmul's input type, over that for bfloat16."""
    dtype = step.reads[0].dtype
    if dtype is float32:
        reached = step.flops / (2 * PARTITIONS * PARTITIONS * tensor_cycles(step, costs))
        return max(1 / costs.row("tensor", "nc_matmul")["float32"], reached)  # a ones-and-zeros hint does better
    return costs.chip.eight_bit_speedup if dtype.itemsize == 1 or dtype.lane is not None else 1


def _caveats(graph: Graph) -> list[str]:
    caveats = []
    if graph.spills:
        caveats.append("the tiles do not fit on chip, and the cost of spilling them is a rough guess")
    if graph.trace.target.name != "trn2":
        caveats.append(f"the model has not been checked against measurements on {graph.trace.target.name}")
    return caveats
