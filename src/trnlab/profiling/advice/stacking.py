"""The rule that fills empty partitions with the rows of other iterations."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from trnlab.profiling.advice.change import Change
from trnlab.profiling.advice.merging import ELEMENTWISE
from trnlab.profiling.advice.scene import Copy, Scene, Spot, chunks, group, line_of, work_us
from trnlab.trace.enums import ON_CHIP
from trnlab.trace.record import Access, Instruction
from trnlab.trace.sites import Stack
from trnlab.trace.targets import PARTITIONS

_ROW_WISE = frozenset((*ELEMENTWISE, "activation_reduce", "tensor_scalar_reduce", "bn_stats", "bn_aggr"))
Batches = list[Sequence[int]]


def half_empty_partitions(scene: Scene) -> Iterator[Spot]:
    """Lines that pass narrow tiles to each other must all change, so one that cannot rules out the rest."""
    rows = {task: count for task, step in scene.steps.items() if (count := _narrow_rows(step)) > 0}
    by_stack = group(rows, lambda task: scene.steps[task].stack)
    has_full_tiles = {step.stack for task, step in scene.steps.items() if task not in rows} & by_stack.keys()
    copies = {copy.task: copy for copy in scene.copies}
    for stacks in _connected(scene, by_stack):
        if not has_full_tiles.isdisjoint(stacks):  # the narrow tiles are a ragged edge
            continue
        batches = {stack: _batches(scene, by_stack[stack], rows, copies) for stack in stacks}
        stuck = {stack for stack in stacks if not batches[stack] and by_stack[stack][0] not in copies}
        lone = {stack for stack in stacks if len(by_stack[stack]) <= scene.trace.lnc and not batches[stack]}
        if stuck <= lone and _are_constants(scene, lone, stacks, by_stack) and any(batches.values()):
            merged = [batch for own in batches.values() for batch in own]
            stack = max(stacks, key=lambda stack: _work_us(scene, batches[stack]))
            longest = max(batches[stack], key=len)
            others = sorted({line_of(each, stack) for each in stacks if batches[each] and each is not stack})
            message = (
                f"Its tiles fill {rows[longest[0]]} of the {PARTITIONS} partitions, and take as long as full ones. "
                f"Put the rows of {len(longest)} iterations in one tile, at {', '.join(['this line', *others])}."
            )
            yield Spot(
                stack, [task for batch in merged for task in batch], message, partial(_stack, scene, merged, copies)
            )


def _is_narrow(access: Access) -> bool:
    return access.allocation.space in ON_CHIP and 2 * access.shape[0] <= PARTITIONS


def _narrow_rows(step: Instruction) -> int:
    """0 if no operand is narrow."""
    return max([access.shape[0] for access in step.writes + step.reads if _is_narrow(access)], default=0)


def _connected(scene: Scene, by_stack: dict[Stack, list[int]]) -> list[set[Stack]]:
    together = {stack: {stack} for stack in by_stack}
    seen: set[tuple[Stack, int]] = set()
    for stack, tasks in by_stack.items():
        for task in tasks:
            for read, sources in zip(scene.steps[task].reads, scene.flow.sources[task], strict=True):
                if not _is_narrow(read) or (stack, id(sources)) in seen:
                    continue
                seen.add((stack, id(sources)))
                for other in {scene.steps[source].stack for source in sources}:
                    if other not in together[stack]:
                        joined = together[stack] | together.get(other, {other})
                        together |= dict.fromkeys(joined, joined)
    groups = {id(stacks): stacks for stacks in together.values()}.values()
    return [stacks for stacks in groups if stacks <= by_stack.keys()]


def _are_constants(scene: Scene, lone: set[Stack], stacks: set[Stack], by_stack: dict[Stack, list[int]]) -> bool:
    """Whether the lines that run once only prepare tiles that the others use whole, and so can be made taller."""
    for stack in stacks if lone else ():
        for task in by_stack[stack]:
            for read, sources in zip(scene.steps[task].reads, scene.flow.sources[task], strict=True):
                for source in (scene.steps[source] for source in sources if _is_narrow(read)):
                    if source.stack not in lone and stack in lone:
                        return False
                    if source.stack in lone and stack not in lone and source.writes[0].nbytes != read.nbytes:
                        return False
    return True


def _batches(scene: Scene, tasks: list[int], rows: dict[int, int], copies: dict[int, Copy]) -> Batches:
    """The instructions of one line that one taller instruction can replace."""
    batches: Batches = []
    for alike in group(tasks, partial(_likeness, scene, copies)).values():
        runs = _one_below_another(alike, copies) if alike[0] in copies else [alike]
        batches += [batch for run in runs for batch in chunks(run, PARTITIONS // rows[run[0]])]
    return batches


def _likeness(scene: Scene, copies: dict[int, Copy], task: int) -> object:
    step, flow = scene.steps[task], scene.flow
    operands = step.writes + step.reads
    key = step.core, scene.iterations[task], *[access.shape for access in operands]
    if any(access.dynamic for access in operands):
        return task
    if step.op == "nc_matmul" and "moving" in step.form.reads and not step.form.mode:
        dst, moving = step.writes[0], step.reads[1]
        if _is_narrow(moving):  # the parts of one sum
            return task if _is_narrow(dst) else (*key, dst.allocation, dst.offset)
        return *key, step.form, flow.depths[task], moving.allocation, moving.offset, flow.sources[task][1]
    if task in copies:
        return *key, copies[task].hbm.allocation, copies[task].hbm.strides, flow.depths[task]
    return (*key, step.form, flow.depths[task]) if step.op in _ROW_WISE else task


def _one_below_another(tasks: Sequence[int], copies: dict[int, Copy]) -> list[list[int]]:
    """Runs of DMAs whose rows in HBM follow each other."""
    runs, waiting = [], dict[int, list[int]]()
    for task in tasks:
        hbm = copies[task].hbm
        run = waiting.pop(hbm.offset, [])
        runs += [run] * (not run)
        run.append(task)
        if hbm.shape[0] == copies[task].tile.shape[0]:
            waiting[hbm.offset + hbm.shape[0] * hbm.strides[0]] = run
    return runs


def _work_us(scene: Scene, batches: Batches) -> float:
    return sum(work_us(scene.run.works[task]) for batch in batches for task in batch)


def _stack(scene: Scene, batches: Batches, copies: dict[int, Copy], change: Change) -> None:
    for batch in batches:
        step, taller = scene.steps[batch[0]], partial(_taller, len(batch), batch[0] in copies)
        tall = replace(step, reads=tuple(map(taller, step.reads)), writes=tuple(map(taller, step.writes)))
        change.merge(batch, tall, at_last=batch[0] in copies and not copies[batch[0]].is_load)


def _taller(count: int, is_copy: bool, access: Access) -> Access:
    if not is_copy and not _is_narrow(access):
        return access
    rows = count * access.shape[0]
    return access._replace(shape=(rows, *access.shape[1:]), partition=0, partitions=rows)
