"""Each task's operation and call stack, as a number."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from trnlab.profiling.results import Label
from trnlab.timing.graph import Graph
from trnlab.trace.sites import Frame, Site, Stack


def label_tasks(graph: Graph) -> tuple[tuple[Label, ...], np.ndarray]:
    """The distinct labels, and each task's place among them. A spill has the stack of the line that caused it."""
    places: dict[tuple[str, Stack], int] = {}
    steps = graph.trace.instructions
    own = np.array([places.setdefault((step.form.op, step.stack), len(places)) for step in steps], np.int64)
    of_task = own[graph.positions]
    for task in graph.spills:
        of_task[task] = places.setdefault(("spill", steps[graph.positions[task]].stack), len(places))
    return tuple(Label(op, stack.frames) for op, stack in places), of_task


def caller_of(frames: Sequence[Frame]) -> Site | None:
    """The call that tells one use of a helper's line from another: the nearest in another file, or else the nearest."""
    callers = frames[-2::-1]
    return next((frame.site for frame in (*(f for f in callers if f.file != frames[-1].file), *callers)), None)
