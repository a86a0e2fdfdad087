"""The estimate of one launch: schedule its trace, then sum up by engine and by line."""

from __future__ import annotations

from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from trnlab.timing.accounts import Accounts
from trnlab.timing.collectives import collective_caveats, payload_bytes
from trnlab.timing.cost_files import Costs, cost_table
from trnlab.timing.costs import CostTable
from trnlab.timing.critical import critical_path, find_stalls
from trnlab.timing.cycles import tensor_cycles
from trnlab.timing.doubt import assess
from trnlab.timing.graph import Graph, build_graph
from trnlab.timing.pricing import Kind, Kinds, Prices, Work, price_kinds
from trnlab.timing.results import ENGINES, Estimate
from trnlab.timing.schedule import Schedule, run_schedule
from trnlab.timing.spans import Source, Spans
from trnlab.timing.waits import waits_on
from trnlab.trace.collectives import COLLECTIVE, is_collective
from trnlab.trace.collector import collector_paused
from trnlab.trace.columns import numbered
from trnlab.trace.dtypes import float32
from trnlab.trace.launch import Trace
from trnlab.trace.record import Instruction
from trnlab.trace.targets import PARTITIONS


class Run(NamedTuple):
    """A scheduled trace."""

    costs: CostTable
    graph: Graph
    kinds: Kinds
    prices: Prices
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
    return Run(table, graph, kinds, prices, prices.of_tasks(), run_schedule(graph, prices, table.chip))


def summarize(run: Run) -> Estimate:
    costs, graph, kinds, prices, works, schedule = run
    trace, chip = graph.trace, costs.chip
    latency = chip.launch_us + schedule.end_us
    groups = _Groups(kinds)
    lines, calls = _accounts(groups, kinds, prices.works).costs()
    spans = _spans(groups, run)
    busy = {engine: time / latency for engine, time in _busy_us(spans).items()}
    counts = np.bincount(groups.places, minlength=len(kinds.kinds)).tolist()
    priced = list(zip(kinds.kinds, prices.works, counts, strict=True))
    hbm_bytes = sum(count * work.transfer.hbm_bytes for _, work, count in priced if work.transfer)
    matmuls = [(kind.step, count) for kind, _, count in priced if kind.step.flops and not kind.spilled]
    path = critical_path(works, schedule)
    stalls = find_stalls(works, schedule, path)
    doubt = assess(kinds, prices.works, schedule, path, stalls, costs)
    return Estimate(
        latency_us=latency,
        launch_us=chip.launch_us,
        model_version=costs.version,
        busy=busy,
        bottleneck=_bottleneck(busy, spans),
        hbm_bytes=hbm_bytes,
        flops=sum(count * step.flops for step, count in matmuls),
        roofline_us=_roofline_us(matmuls, hbm_bytes, trace.lnc, costs),
        lines=lines,
        calls=calls,
        spans=spans,
        caveats=(*trace.caveats, *_caveats(kinds, costs)),
        low_us=latency * doubt.low,
        high_us=latency * doubt.high,
        path_mostly=doubt.path_mostly,
        guesses=doubt.guesses,
        waits_on=waits_on(graph, works, schedule, path, stalls, chip.launch_us, _busiest_us(busy, latency, spans)),
    )


class _Groups:
    """The tasks that take time, grouped by call stack and kind."""

    def __init__(self, kinds: Kinds) -> None:
        steps, of_task = kinds.graph.trace.instructions, np.array(kinds.of_task, np.int64)
        self.tasks = np.flatnonzero(of_task >= 0)
        self.places, positions = of_task[self.tasks], kinds.graph.positions[self.tasks]
        stacks = numbered(map(attrgetter("stack"), steps))[1][positions]
        self.of_task = numbered((stacks * len(kinds.kinds) + self.places).tolist())[1]
        _, firsts, counts = np.unique(self.of_task, return_index=True, return_counts=True)
        first_steps = map(steps.__getitem__, positions[firsts].tolist())
        self.each = list(zip(first_steps, self.places[firsts].tolist(), counts.tolist(), strict=True))
        """Its first instruction, its kind and its number of tasks."""


def _spans(groups: _Groups, run: Run) -> Spans:
    """In the order of the tasks, with each DMA's transfer after its descriptor generation."""
    sources: list[Source] = []
    schedule, firsts = run.schedule, []
    for step, place, _ in groups.each:
        work, op = run.prices.works[place], _op(run.kinds.kinds[place])
        firsts.append(len(sources))
        sources.append(Source(work.core, work.queue, op, *step.site, work.transfer is not None))
        if work.transfer:
            sources.append(Source(work.core, "dma", op, *step.site, False))
    moving = sorted(schedule.moves)
    begun, ended, _ = np.fromiter(chain.from_iterable(map(schedule.moves.__getitem__, moving)), float).reshape(-1, 3).T
    source, after = np.array(firsts, np.int32)[groups.of_task], np.searchsorted(groups.tasks, moving) + 1
    return Spans(
        tuple(sources),
        np.insert(source, after, source[after - 1] + 1),
        run.costs.chip.launch_us + np.insert(np.array(schedule.starts)[groups.tasks], after, begun),
        np.insert(np.array(schedule.holds)[groups.tasks], after, ended - begun),
    )


def _op(kind: Kind) -> str:
    return "spill" if kind.spilled else kind.step.form.op


def _accounts(groups: _Groups, kinds: Kinds, prices: list[Work]) -> Accounts:
    """A line is charged what its instructions cost, not what they waited, so it moves only when the line does."""
    accounts = Accounts(kinds.graph.trace)
    for step, place, count in groups.each:
        work, op = prices[place], _op(kinds.kinds[place])
        if transfer := work.transfer:
            accounts.charge(step, op, "dma", count, max(work.hold_us, transfer.duration_us), transfer.nbytes)
        else:
            nbytes = payload_bytes(step) if work.queue == COLLECTIVE else 0
            accounts.charge(step, op, work.queue, count, work.hold_us or work.delay_us, nbytes)
    return accounts


def _busy_us(spans: Spans) -> dict[str, float]:
    """On the core where each engine is busiest."""
    busy_us = dict.fromkeys(ENGINES, 0.0)
    for (_, engine), own in spans.busy_tracks().items():
        if engine in ENGINES or engine == COLLECTIVE:
            busy_us[engine] = max(busy_us.get(engine, 0.0), spans.covered_us(own))
    return busy_us


def _busiest_us(busy: dict[str, float], latency_us: float, spans: Spans) -> float:
    """Here moving data and each queue that generates descriptors count apart, since they can overlap."""
    most_us = latency_us * max(share for engine, share in busy.items() if engine != "dma")
    if most_us >= latency_us * busy["dma"]:
        return most_us
    of_dmas = spans.chosen(lambda source: source.issues or source.engine == "dma")
    return max(most_us, *(spans.covered_us(own & of_dmas) for own in spans.tracks().values()))


def _bottleneck(busy: dict[str, float], spans: Spans) -> str:
    """The busiest engine. Where that is GpSimd and it mostly generates descriptors, the DMAs are to blame."""
    engine = max(busy, key=busy.__getitem__)
    if engine != "gpsimd":
        return engine
    signed = np.where(spans.chosen(lambda source: source.issues), spans.duration_us, -spans.duration_us)
    return "dma" if signed[spans.chosen(lambda source: source.engine == engine)].sum() > 0 else engine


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
