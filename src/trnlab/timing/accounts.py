"""Adding up the time of instructions by line, and by the calls that led to each line."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from trnlab.timing.results import Call, CallCost, LineCost
from trnlab.trace.launch import Trace
from trnlab.trace.record import Instruction
from trnlab.trace.sites import Site, Stack

Cost = TypeVar("Cost", LineCost, CallCost)


@dataclass(slots=True)
class _Tally:
    count: int = 0
    nbytes: int = 0
    operand_bytes: int = 0
    busy_us: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    """By core."""

    def totals(self) -> tuple[int, float, int, int]:
        return self.count, max(self.busy_us.values()), self.nbytes, len(self.busy_us)


class Accounts:
    """The costs of one launch."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._lines: dict[tuple[Site, str, str], _Tally] = defaultdict(_Tally)
        self._calls: dict[tuple[Stack, str, str], tuple[_Tally, _Tally]] = {}
        """Each call's tally, with its line's."""

    def charge(self, step: Instruction, op: str, engine: str, count: int, busy_us: float, nbytes: int) -> None:
        """Add `count` instructions like `step`, each with this time and these bytes."""
        stack = step.stack
        tallies = self._calls.get((stack, op, engine))
        if tallies is None:
            tallies = self._calls[stack, op, engine] = _Tally(), self._lines[stack.site, op, engine]
        for tally in tallies:
            tally.count += count
            tally.nbytes += count * nbytes
            tally.busy_us[step.core] += count * busy_us
        tallies[1].operand_bytes += count * sum(access.nbytes for access in step.writes + step.reads)

    def costs(self) -> tuple[tuple[LineCost, ...], tuple[CallCost, ...]]:
        said, calls = self._trace.statements, []
        for (stack, op, engine), (tally, _) in self._calls.items():
            frames = tuple(Call(f.file, f.line, f.function, said[f.site].text) for f in stack.frames)
            calls.append(CallCost(frames, op, engine, *tally.totals()))
        calls.sort(key=lambda call: (call.stack, call.op, call.engine))
        in_helpers = defaultdict(list)
        for call in calls:
            if len(call.stack) > 1:
                in_helpers[call.stack[-1].site, call.op, call.engine].append(call)
        lines = [
            LineCost(
                site.file,
                site.line,
                said[site].function,
                said[site].text,
                op,
                engine,
                *tally.totals(),
                calls=tuple(in_helpers[site, op, engine]),
                operand_bytes=tally.operand_bytes,
            )
            for (site, op, engine), tally in sorted(self._lines.items())
        ]
        return tuple(lines), tuple(calls)


def merge_lines(lines: Iterable[LineCost], by_engine: bool = True) -> list[LineCost]:
    """One entry for each line and operation, and for each engine unless `by_engine` is false. Times add up."""
    merged: dict[object, LineCost] = {}
    for line in lines:
        key = line.file, line.line, line.op, by_engine and line.engine
        if other := merged.get(key):
            calls, operand_bytes = other.calls + line.calls, other.operand_bytes + line.operand_bytes
            line = replace(_sum(other, line), calls=calls, operand_bytes=operand_bytes)
        merged[key] = line
    return [replace(line, calls=_merge_calls(line.calls, by_engine)) for line in merged.values()]


def weighted(line: LineCost, weight: float) -> LineCost:
    """The line as if its launch ran this many times."""

    def scaled(cost: Cost) -> Cost:
        count, nbytes = max(1, round(cost.count * weight)), round(cost.bytes * weight)
        return replace(cost, count=count, busy_us=cost.busy_us * weight, bytes=nbytes)

    if weight == 1:
        return line
    return replace(scaled(line), calls=tuple(map(scaled, line.calls)), operand_bytes=round(line.operand_bytes * weight))


def _merge_calls(calls: Iterable[CallCost], by_engine: bool) -> tuple[CallCost, ...]:
    merged: dict[object, CallCost] = {}
    for call in calls:
        key = call.stack, by_engine and call.engine
        merged[key] = _sum(merged[key], call) if key in merged else call
    return tuple(sorted(merged.values(), key=lambda call: call.stack))


def _sum(one: Cost, other: Cost) -> Cost:
    return replace(
        one,
        count=one.count + other.count,
        busy_us=one.busy_us + other.busy_us,
        bytes=one.bytes + other.bytes,
        cores=max(one.cores, other.cores),
    )
