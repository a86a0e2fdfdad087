"""The rule that lets PSUM add up the results of matmuls."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate
from typing import NamedTuple

from trnlab.profiling.advice.change import Change
from trnlab.profiling.advice.scene import Scene, Spot, group, row_bytes
from trnlab.trace.enums import Space
from trnlab.trace.record import Access, Form
from trnlab.trace.targets import PSUM_BANKS


class _Addition(NamedTuple):
    """A `tensor_tensor` that adds a product to a sum."""

    task: int
    sum_at: int
    """Which of its two operands is the sum."""
    before: int | None
    """The task that wrote the sum, if nothing else reads that."""
    matmuls: list[int]
    copies: list[int]


def sums_outside_psum(scene: Scene) -> Iterator[Spot]:
    """Chains of additions that each add one product to the sum before, if few are under way at once."""
    open_sums: dict[int | None, list[_Addition]] = {}
    for addition in filter(None, (_addition(scene, task) for task, _ in scene.with_op("tensor_tensor"))):
        goes_on = addition.before in open_sums and _alike(scene, open_sums[addition.before][-1], addition)
        open_sums[addition.task] = open_sums.pop(addition.before) if goes_on else []
        open_sums[addition.task].append(addition)
    chains = (chain for chain in open_sums.values() if len(chain) > 1)
    for stack, sums in group(chains, lambda chain: scene.steps[chain[0].task].stack).items():
        changes = sorted([(chain[0].task, 1) for chain in sums] + [(chain[-1].task, -1) for chain in sums])
        if max(accumulate(change for _, change in changes)) < PSUM_BANKS:
            additions = [addition for chain in sums for addition in chain]
            message = (
                f"It adds {len(additions):,} matmul results to running sums in SBUF. Let the matmuls of one sum write "
                "to one PSUM tile, which adds them at no cost, and read that once."
            )
            tasks = [task for addition in additions for task in (addition.task, *addition.copies)]
            yield Spot(stack, tasks, message, partial(_add_in_psum, scene, sums))


def _addition(scene: Scene, task: int) -> _Addition | None:
    sources = scene.flow.sources[task]
    if scene.steps[task].form.arguments.get("op") != "add" or len(sources) != 2:
        return None
    for sum_at in (0, 1):
        term, copies = _only(scene, sources[1 - sum_at]), []
        if term is not None and scene.steps[term].op == "tensor_copy":
            copies.append(term)
            is_from_psum = scene.steps[term].reads[0].allocation.space is Space.psum
            term = _only(scene, scene.flow.sources[term][0]) if is_from_psum else None
        if matmuls := list(_matmuls(scene, term)):
            return _Addition(task, sum_at, _only(scene, sources[sum_at]), matmuls, copies)
    return None


def _matmuls(scene: Scene, task: int | None) -> Iterator[int]:
    """The task, if it is a matmul and no transpose, and those whose results it adds to."""
    while task is not None and (step := scene.steps[task]).op == "nc_matmul" and "moving" in step.form.reads:
        yield task
        task = _only(scene, scene.flow.sources[task][2]) if "dst" in step.form.reads else None


def _only(scene: Scene, sources: Sequence[int]) -> int | None:
    """The one task that made an operand, if nothing else reads its result."""
    return sources[0] if len(sources) == 1 and scene.flow.readers[sources[0]] == 1 else None


def _alike(scene: Scene, earlier: _Addition, later: _Addition) -> bool:
    shapes = {scene.steps[task].writes[0].shape for task in (*earlier.matmuls, *later.matmuls)}
    return scene.steps[earlier.task].stack is scene.steps[later.task].stack and len(shapes) == 1


def _add_in_psum(scene: Scene, sums: Sequence[Sequence[_Addition]], change: Change) -> None:
    """A sum's last addition reads PSUM. It adds what the sum began with, or only copies if that was zero."""

    @cache
    def accumulating(form: Form) -> Form:
        return replace(form, reads=("stationary", "moving", "dst"))

    @cache
    def copying(form: Form) -> Form:
        return replace(form, op="tensor_copy", reads=("src",), arguments={})

    for chain in sums:
        first, last = chain[0], chain[-1]
        total = _new_tile(scene.steps[first.matmuls[0]].writes[0])
        for addition in chain:
            for task in addition.matmuls:
                step = scene.steps[task]
                reads = (*step.reads[:2], total)
                change.rewrite(task, [replace(step, form=accumulating(step.form), reads=reads, writes=(total,))])
            for task in (addition.task, *addition.copies):
                change.rewrite(task, [])
        step = scene.steps[last.task]
        if first.before is not None and _is_clearing(scene, first.before):
            change.rewrite(first.before, [])
            change.rewrite(last.task, [replace(step, form=copying(step.form), reads=(total,))])
        else:
            change.rewrite(last.task, [replace(step, reads=(scene.steps[first.task].reads[first.sum_at], total))])


def _is_clearing(scene: Scene, task: int) -> bool:
    return scene.steps[task].op == "memset" and scene.steps[task].form.arguments["value"] == 0


def _new_tile(like: Access) -> Access:
    partitions, nbytes = like.shape[0], row_bytes(like)
    tile = replace(like.allocation, shape=like.shape, partitions=partitions, row_bytes=nbytes, address=None)
    return like._replace(
        allocation=tile, offset=0, partition=0, partitions=partitions, start=0, stop=nbytes, whole=True
    )
