"""Rules about the operands of matmuls."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from trnlab.profiling.advice.change import Change
from trnlab.profiling.advice.scene import Scene, Spot, dense, group
from trnlab.trace.dtypes import bfloat16, float32
from trnlab.trace.record import Instruction
from trnlab.trace.targets import PARTITIONS

_HINTS = ("is_stationary_onezero", "is_moving_onezero")


def _products(scene: Scene) -> Iterator[tuple[int, Instruction]]:
    """The matmuls that are no transposes."""
    return ((task, step) for task, step in scene.with_op("nc_matmul") if "moving" in step.form.reads)


def float32_matmuls(scene: Scene) -> Iterator[Spot]:
    """One with ones and zeros, or with a constant, moves or sums values exactly, which a narrower type would not."""
    tasks = [
        task
        for task, step in _products(scene)
        if step.reads[0].dtype is float32 and not any(map(step.form.arguments.get, _HINTS))
        if not any(scene.steps[source].op == "memset" for own in scene.flow.sources[task][:2] for source in own[:1])
    ]
    factor = scene.run.costs.row("tensor", "nc_matmul").get("float32", 1)
    message = (
        f"A float32 matmul takes {factor:g} times as long as a bfloat16 one. If accuracy allows, let the DMA or the "
        "instruction before it write both operands as bfloat16. The sum stays in float32."
    )
    for stack, own in group(tasks, lambda task: scene.steps[task].stack).items():
        yield Spot(stack, own, message, partial(_narrow_types, scene, own))


def _narrow_types(scene: Scene, tasks: Sequence[int], change: Change) -> None:
    for task in tasks:
        step = scene.steps[task]
        operands = [read._replace(dtype=bfloat16) for read in step.reads[:2]]
        change.price_as(task, replace(step, reads=(*operands, *step.reads[2:])))


def narrow_stationary(scene: Scene) -> Iterator[Spot]:
    tasks = [
        task
        for task, step in _products(scene)
        if 2 * step.writes[0].shape[0] <= PARTITIONS <= step.writes[0].free_size
        if not step.form.mode and step.reads[0].free_size == step.writes[0].shape[0]
    ]
    by_stack = group((task for task, _ in _products(scene)), lambda task: scene.steps[task].stack)
    for stack, own in group(tasks, lambda task: scene.steps[task].stack).items():
        if len(own) == len(by_stack[stack]):  # otherwise they are a ragged edge
            dst = scene.steps[own[0]].writes[0]
            message = (
                f"The stationary operand fills {dst.shape[0]} of the array's {PARTITIONS} columns, while "
                f"{dst.free_size} stream past it. Swap the operands, with {PARTITIONS} columns of the wide one "
                "stationary at a time. The result is then transposed, and the gain is for a kernel that can use it so."
            )
            yield Spot(stack, own, message, partial(_swap, scene, own))


def _swap(scene: Scene, tasks: Sequence[int], change: Change) -> None:
    for task in tasks:
        step = scene.steps[task]
        (dst,), (narrow, wide, *sum_so_far) = step.writes, step.reads
        swapped = []
        for start in range(0, dst.free_size, PARTITIONS):
            columns = min(PARTITIONS, dst.free_size - start)
            result = dense(dst, columns, dst.shape[0])
            reads = dense(wide, wide.shape[0], columns), narrow, *[result for _ in sum_so_far]
            swapped.append(replace(step, reads=reads, writes=(result,)))
        change.rewrite(task, swapped)
