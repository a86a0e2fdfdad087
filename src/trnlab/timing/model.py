"""The estimate of one launch: schedule its trace, then sum up by engine and by line."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import repeat
from operator import attrgetter
from typing import NamedTuple

from trnlab.timing.accounts import Accounts
from trnlab.timing.collectives import collective_caveats, payload_bytes
from trnlab.timing.cost_files import Costs, cost_table
from trnlab.timing.costs import CostTable
from trnlab.timing.critical import critical_path
from trnlab.timing.cycles import tensor_cycles
from trnlab.timing.doubt import assess
from trnlab.timing.graph import Graph, build_graph
from trnlab.timing.pricing import Kinds, Work, price_graph, price_kinds
from trnlab.timing.results import ENGINES, Estimate, Span
from trnlab.timing.schedule import Schedule, run_schedule
from trnlab.timing.waits import waits_on
from trnlab.trace.collectives import COLLECTIVE, is_collective
from trnlab.trace.collector import collector_paused
from trnlab.trace.dtypes import float32
from trnlab.trace.launch import Trace
from trnlab.trace.record import Instruction
from trnlab.trace.targets import PARTITIONS


class Run(NamedTuple):
    """A scheduled trace."""

    costs: CostTable
    graph: Graph
    kinds: Kinds
    prices: list[Work]
    """Of each kind."""
    works: list[Work | None]
    """Of each task."""
    schedule: Schedule


def estimate(trace: Trace, costs: Costs = None) -> Estimate:
    """Price a trace under a cost table, or the path of one; by default, under the bundled table of its chip."""
    with collector_paused():
        return summarize(schedule_trace(trace, costs))


def schedule_trace(trace: Trace, costs: Costs = None) -> Run:
    if not isinstance(trace, Trace):
        raise TypeError(f"estimate takes a launch's trace, not a {type(trace).__name__}")
    if not trace.finished:
        raise ValueError(f"{trace.name} stopped before its end, so its trace has no estimate")
    table = cost_table(trace.target.name, costs)
    graph = build_graph(trace, table.chip)
    kinds = Kinds(graph, table)
    prices = price_kinds(kinds, table)
    works = price_graph(kinds, prices)
    return Run(table, graph, kinds, prices, works, run_schedule(graph, works, table.chip))


def summarize(run: Run) -> Estimate:
    costs, graph, kinds, prices, works, schedule = run
    trace, chip = graph.trace, costs.chip
    latency = chip.launch_us + schedule.end_us
    lines, calls = _accounts(kinds, prices).costs()
    spans = _spans(graph, works, schedule, chip.launch_us)
    timeline = tuple(map(tuple.__new__, repeat(Span), spans))  # calling the class takes twice as long
    busy = {engine: time / latency for engine, time in _busy_us(timeline, trace.lnc).items()}
    counts = Counter(kinds.of_task)
    hbm_bytes = sum(counts[place] * work.transfer.hbm_bytes for place, work in enumerate(prices) if work.transfer)
    matmuls = [
        (kind.step, counts[place]) for place, kind in enumerate(kinds.kinds) if kind.step.flops and not kind.spilled
    ]
    path = critical_path(works, schedule)
    doubt = assess(kinds, works, schedule, path, costs)
    return Estimate(
        latency_us=latency,
        launch_us=chip.launch_us,
        model_version=costs.version,
        busy=busy,
        bottleneck=_bottleneck(busy, timeline),
        hbm_bytes=hbm_bytes,
        flops=sum(count * step.flops for step, count in matmuls),
        roofline_us=_roofline_us(matmuls, hbm_bytes, trace.lnc, costs),
        lines=lines,
        calls=calls,
        timeline=timeline,
        caveats=(*trace.caveats, *_caveats(kinds, costs)),
        low_us=latency * doubt.low,
        high_us=latency * doubt.high,
        bound_by=doubt.bound_by,
        guesses=doubt.guesses,
        waits_on=waits_on(graph, works, schedule, path, chip.launch_us, _busiest_us(busy, latency, timeline)),
    )


def _spans(
    graph: Graph, works: list[Work | None], schedule: Schedule, launch_us: float
) -> Iterator[tuple[object, ...]]:
    steps = graph.trace.instructions
    for task, (work, position, start, hold) in enumerate(
        zip(works, graph.positions, schedule.starts, schedule.holds, strict=True)
    ):
        if work is None:
            continue
        core, queue, _, _, _, transfer = work
        step = steps[position]
        op = step.form.op if task == position else "spill"
        file, line = step.stack.site
        yield core, queue, op, launch_us + start, hold, file, line, transfer is not None
        if transfer:
            begun, ended, _ = schedule.moves[task]
            yield core, "dma", op, launch_us + begun, ended - begun, file, line, False


def _accounts(kinds: Kinds, prices: list[Work]) -> Accounts:
    """A line is charged what its instructions cost, not what they waited, so it moves only when the line does."""
    steps, accounts = kinds.graph.trace.instructions, Accounts(kinds.graph.trace)
    keys = list(zip([steps[position].stack for position in kinds.graph.positions], kinds.of_task, strict=True))
    positions = dict(zip(keys, kinds.graph.positions, strict=True))
    for (stack, place), count in Counter(keys).items():
        if place < 0:
            continue
        step, work = steps[positions[stack, place]], prices[place]
        op = "spill" if kinds.kinds[place].spilled else step.form.op
        if transfer := work.transfer:
            accounts.charge(step, op, "dma", count, max(work.hold_us, transfer.duration_us), transfer.nbytes)
        else:
            nbytes = payload_bytes(step) if work.queue == COLLECTIVE else 0
            accounts.charge(step, op, work.queue, count, work.hold_us or work.delay_us, nbytes)
    return accounts


def _busy_us(timeline: tuple[Span, ...], lnc: int) -> dict[str, float]:
    """DMA counts as busy while descriptors are generated or data moves."""
    spans: dict[tuple[int, str], list[Span]] = defaultdict(list)
    for span in timeline:
        spans[span[:2]].append(span)
        if span.issues:
            spans[span.core, "dma"].append(span)
    engines = (*ENGINES, COLLECTIVE) if any(engine == COLLECTIVE for _, engine in spans) else ENGINES
    return {engine: max(_covered(spans[core, engine]) for core in range(lnc)) for engine in engines}


def _busiest_us(busy: dict[str, float], latency_us: float, timeline: tuple[Span, ...]) -> float:
    """Here moving data and each queue that generates descriptors count apart, since they can overlap."""
    most_us = latency_us * max(share for engine, share in busy.items() if engine != "dma")
    if most_us >= latency_us * busy["dma"]:
        return most_us
    spans: dict[tuple[int, str], list[Span]] = defaultdict(list)
    for span in timeline:
        if span.issues or span.engine == "dma":
            spans[span[:2]].append(span)
    return max(most_us, *map(_covered, spans.values()))


def _bottleneck(busy: dict[str, float], timeline: tuple[Span, ...]) -> str:
    """The busiest engine. Where that is GpSimd and it mostly generates descriptors, the DMAs are to blame."""
    engine = max(busy, key=busy.__getitem__)
    if engine == "gpsimd" and sum(s.duration_us * (1 if s.issues else -1) for s in timeline if s.engine == engine) > 0:
        return "dma"
    return engine


def _covered(spans: list[Span]) -> float:
    total = reached = 0.0
    for _, _, _, start, duration, _, _, _ in sorted(spans, key=attrgetter("start_us")):
        if (end := start + duration) > reached:
            total += duration if start > reached else end - reached
            reached = end
    return total


def _roofline_us(matmuls: list[tuple[Instruction, int]], hbm_bytes: int, lnc: int, costs: CostTable) -> float:
    """The least time for the launch's FLOPs or its HBM traffic, at the peak rates of all of its cores."""
    bandwidth, peak_flops = costs.chip.peak_rates(lnc)
    flops = sum(count * step.flops / _relative_peak(step, costs) for step, count in matmuls)
    return max(hbm_bytes / bandwidth, flops / peak_flops)


def _relative_peak(step: Instruction, costs: CostTable) -> float:
    """The Tensor Engine's peak for a matmul's input type, over that for bfloat16."""
    dtype = step.reads[0].dtype
    if dtype is float32:
        reached = step.flops / (2 * PARTITIONS * PARTITIONS * tensor_cycles(step, costs))
        return max(1 / costs.row("tensor", "nc_matmul")["float32"], reached)  # a ones-and-zeros hint does better
    return costs.chip.eight_bit_speedup if dtype.itemsize == 1 or dtype.lane is not None else 1


def _caveats(kinds: Kinds, costs: CostTable) -> list[str]:
    graph = kinds.graph
    caveats = collective_caveats([kind.step for kind in kinds.kinds if is_collective(kind.step)], graph.trace)
    if graph.spills:
        caveats.append("the tiles do not fit on chip, and the cost of spilling them is a rough guess")
    if least := costs.ranges["unchecked"]["least_share"]:
        extent = "no" if least >= 1 else "few"
        caveats.append(f"the model has been checked against {extent} measurements on {graph.trace.target.name}")
    return caveats
