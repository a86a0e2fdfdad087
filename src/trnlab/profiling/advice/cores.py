"""The rule that gives half of the work to a second core."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from trnlab.profiling.advice.change import Change
from trnlab.profiling.advice.scene import Scene, Spot, group
from trnlab.trace.collectives import is_collective
from trnlab.trace.enums import HBM

_MOST_SHARED = 0.25
"""Of the compute, what both cores may have to do."""


def idle_second_core(scene: Scene) -> Iterator[Spot]:
    """Each core gets half of every line's stores, and computes all that those need, so nothing is exchanged."""
    steps = scene.steps
    if scene.lnc < 2 or "branch" in scene.by_op or any(step.partner or is_collective(step) for step in steps.values()):
        return
    stores = [task for task, step in steps.items() if any(write.allocation.space in HBM for write in step.writes)]
    first, second = ([task for task in stores if steps[task].core == core] for core in (0, 1))
    if not {_target(scene, task) for task in second} <= {_target(scene, task) for task in first}:
        return
    if any(write.dynamic for task in stores for write in steps[task].writes):  # where they fall is not known
        return
    outputs = {output.stack for output in scene.trace.outputs.values()}
    results = [t for t in first if (tensor := steps[t].writes[0].allocation).is_input or tensor.stack in outputs]
    lines = group(results, lambda task: steps[task].stack)
    if all(len(own) < 2 for own in lines.values()):
        return
    stack = max(lines, key=lambda stack: len(lines[stack]))
    halves: list[list[int]] = [[], []]
    for own in lines.values():
        halves[0] += own[: (len(own) + 1) // 2]
        halves[1] += own[(len(own) + 1) // 2 :]
    needed = [scene.flow.upstream(half) for half in halves]
    if _compute_us(scene, needed[0] & needed[1]) > _MOST_SHARED * _compute_us(scene, needed[0] | needed[1]):
        return  # the iterations depend on each other
    state = "Both cores compute and store the same results" if second else "The second core does nothing"
    launch = ", and launch the kernel on both cores" * (scene.trace.lnc < 2)
    message = f"{state}. Split the outermost loop around this store between the cores by nl.program_id(0){launch}."
    yield Spot(stack, list(steps), message, partial(_share, scene, needed))


def _compute_us(scene: Scene, tasks: set[int]) -> float:
    return sum(work.hold_us for task in tasks if (work := scene.run.works[task]) and not work.transfer)


def _target(scene: Scene, task: int) -> object:
    write = scene.steps[task].writes[0]
    return write.allocation.stack, write.allocation.name, write.offset, write.shape, write.strides


def _share(scene: Scene, needed: list[set[int]], change: Change) -> None:
    for task, step in scene.steps.items():
        change.rewrite(task, [replace(step, core=core) for core, own in enumerate(needed) if task in own])
