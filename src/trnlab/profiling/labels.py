"""Each task's operation and call stack, as a number."""

from __future__ import annotations

import numpy as np

from trnlab.profiling.results import Label
from trnlab.timing.graph import Graph
from trnlab.trace.sites import Stack


def label_tasks(graph: Graph) -> tuple[tuple[Label, ...], np.ndarray]:
    """The distinct labels, and each task's place among them. A spill has the stack of the line that caused it."""
    places: dict[tuple[str, Stack], int] = {}
    steps = graph.trace.instructions
    own = np.array([places.setdefault((step.form.op, step.stack), len(places)) for step in steps], np.int64)
    of_task = own[graph.positions]
    for task in graph.spills:
        of_task[task] = places.setdefault(("spill", steps[graph.positions[task]].stack), len(places))
    return tuple(Label(op, stack.frames) for op, stack in places), of_task
