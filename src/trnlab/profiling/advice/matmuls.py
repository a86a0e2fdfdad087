"""Rules about the operands and the sums of matmuls."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate

from trnlab.profiling.advice.change import Change
from trnlab.profiling.advice.scene import Scene, Spot, dense, group
from trnlab.trace.dtypes import bfloat16, float32
from trnlab.trace.enums import Space
from trnlab.trace.record import Instruction
from trnlab.trace.targets import PARTITIONS, PSUM_BANKS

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


def sums_outside_psum(scene: Scene) -> Iterator[Spot]:
    """Chains of additions that each add one matmul's result to the sum before, if few are under way at once."""
    flow = scene.flow
    earlier: dict[int, int] = {}
    for task, step in scene.with_op("tensor_tensor"):
        sources = flow.sources[task]
        if step.form.arguments.get("op") == "add" and len(sources) == 2:
            for total, term in (sources, sources[::-1]):
                is_sum = len(total) == 1 and flow.readers[total[0]] == 1 and scene.steps[total[0]].stack is step.stack
                if is_sum and _is_product(scene, term):
                    earlier[task] = total[0]
    for stack, tasks in group(earlier, lambda task: scene.steps[task].stack).items():
        needless = [earlier[task] for task in tasks]
        changes = sorted([(earlier[task], 1) for task in tasks] + [(task, -1) for task in tasks])
        if max(accumulate(change for _, change in changes)) < PSUM_BANKS:
            message = (
                f"It adds {len(tasks):,} matmul results to running sums in SBUF. Let the matmuls of one sum write to "
                "one PSUM tile, which adds them at no cost, and read that once."
            )
            yield Spot(stack, needless, message, partial(_drop_additions, scene, needless))


def _is_product(scene: Scene, sources: Sequence[int]) -> bool:
    """Whether this operand is a matmul's result that nothing else reads, perhaps after a copy."""
    if len(sources) != 1 or scene.flow.readers[sources[0]] != 1:
        return False
    step = scene.steps[sources[0]]
    if step.op == "tensor_copy" and step.reads[0].allocation.space is Space.psum:
        return _is_product(scene, scene.flow.sources[sources[0]][0])
    return step.op == "nc_matmul" and "moving" in step.form.reads


def _drop_additions(scene: Scene, tasks: Sequence[int], change: Change) -> None:
    for task in tasks:
        change.drop(task)
        for sources in scene.flow.sources[task]:
            if _is_product(scene, sources) and scene.steps[sources[0]].op == "tensor_copy":
                change.drop(sources[0])
