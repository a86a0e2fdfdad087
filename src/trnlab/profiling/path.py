"""The critical path by source line and call stack."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from trnlab.profiling.results import Bars, Label, PathCall, PathLine
from trnlab.timing.critical import Link, critical_path
from trnlab.timing.model import Run
from trnlab.trace.sites import Frame, Site
from trnlab.trace.statements import Statement


def whole_path(run: Run) -> list[Link]:
    """From the start to the end. What comes before the first instruction, as loading its table does, is its own."""
    links = critical_path(run.works, run.schedule)[::-1]
    if links:
        links[0] = links[0]._replace(us=links[0].us + run.schedule.starts[links[0].task])
    return links


def path_bars(links: Sequence[Link], of_task: np.ndarray) -> Bars:
    tasks, times = np.array([link.task for link in links], np.int64), np.array([link.us for link in links])
    ends, shown = np.cumsum(times), times > 0
    return Bars((ends - times)[shown], ends[shown], of_task[tasks][shown])


def path_lines(run: Run, links: Sequence[Link], labels: Sequence[Label], of_task: np.ndarray) -> tuple[PathLine, ...]:
    spent: dict[tuple[int, str], float] = defaultdict(float)
    places, works, spills = of_task.tolist(), run.works, run.graph.spills
    for task, part, us in links:
        work = works[task]
        assert work is not None
        name: str = part
        if task in spills:
            name = "spill"
        elif part == "delay":
            name = "latency"
        elif part == "hold":
            name = "descriptors" if work.transfer else work.queue
        spent[places[task], name] += us
    shares = ((labels[place].stack, name, us) for (place, name), us in spent.items() if us > 0)
    return _by_line(shares, run.graph.trace.statements)


def _by_line(
    shares: Iterable[tuple[tuple[Frame, ...], str, float]], statements: Mapping[Site, Statement]
) -> tuple[PathLine, ...]:
    lines = []
    for stack, part, us in shares:
        site = stack[-1].site
        lines.append(PathLine(*site, *statements[site], us, {part: us}, (PathCall(stack, us),)))
    return add_up((line, 1) for line in lines)


def add_up(weighted: Iterable[tuple[PathLine, float]]) -> tuple[PathLine, ...]:
    """One entry for each line, largest first. Each of those given counts so many times."""
    merged: dict[tuple[str, int], tuple[PathLine, Counter[str], Counter[tuple[Frame, ...]]]] = {}
    for line, weight in weighted:
        _, parts, calls = merged.setdefault((line.file, line.line), (line, Counter(), Counter()))
        parts.update({part: weight * us for part, us in line.parts.items()})
        calls.update({call.stack: weight * call.us for call in line.calls})
    lines = [
        PathLine(
            line.file,
            line.line,
            line.function,
            line.text,
            parts.total(),
            dict(parts.most_common()),
            tuple(PathCall(stack, us) for stack, us in calls.most_common()),
        )
        for line, parts, calls in merged.values()
    ]
    return tuple(sorted(lines, key=lambda line: (-line.us, line.file, line.line)))
