"""From a trace to its file. Nothing that came from a tensor's values goes in."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import cache
from os import PathLike
from pathlib import Path, PurePath
from typing import Any

from trnlab.trace.contents import Contents
from trnlab.trace.file_format import AllocationRow, Document, FindingRow, FormRow, FrameRow, pack
from trnlab.trace.findings import Finding
from trnlab.trace.record import Access, Allocation, Form
from trnlab.trace.sites import Frame, Stack

WITHHELD = "A saved trace leaves this message out, since it could quote data or private source."


class _Table(dict[Any, int]):
    """Numbers its keys in the order in which they are first looked up."""

    def __missing__(self, key: Hashable) -> int:
        self[key] = position = len(self)
        return position


def encode(trace: Contents, root: str | PathLike[str] | None, private: Callable[[str], bool] | None) -> bytes:
    return pack(_Encoder(trace, private or (lambda file: False)).document(root))


class _Encoder:
    def __init__(self, trace: Contents, private: Callable[[str], bool]) -> None:
        self._trace, self._private = trace, cache(private)
        self._files, self._frames, self._stacks, self._forms = _Table(), _Table(), _Table(), _Table()
        self._allocations, self._kinds, self._patterns, self._steps = _Table(), _Table(), _Table(), _Table()
        self._known_stacks: dict[Stack, int] = {}

    def document(self, root: str | PathLike[str] | None) -> Document:
        trace = self._trace
        instructions, places = self._columns()
        outputs = {label: self._allocations[allocation] for label, allocation in trace.outputs.items()}
        allocations = [self._kinds[self._allocation_row(allocation)] for allocation in self._allocations]
        findings = list(map(self._finding_row, trace.findings))
        unknowns = [(self._files[file], line, what) for (file, line), what in trace.unknowns]
        statements = [
            (self._files[file], line, function, "" if self._private(file) else text)
            for (file, line), (function, text) in trace.statements.items()
        ]
        positions = {step: position for position, step in enumerate(trace.instructions)}
        return Document.model_construct(
            name=trace.name,
            target=trace.target.name,
            lnc=trace.lnc,
            lowering=trace.lowering,
            rank=trace.rank,
            finished=trace.finished,
            files=[_relative(file, root) for file in self._files],
            frames=list(self._frames),
            stacks=list(self._stacks),
            forms=list(map(_form_row, self._forms)),
            allocation_kinds=list(self._kinds),
            patterns=list(self._patterns),
            allocations=allocations,
            steps=list(self._steps),
            instructions=instructions,
            places=places,
            after=[(position, positions[other]) for step, position in positions.items() for other in step.after],
            partners=[(position, positions[step.partner]) for step, position in positions.items() if step.partner],
            outputs=outputs,
            findings=findings,
            unknowns=unknowns,
            statements=statements,
        )

    def _columns(self) -> tuple[list[int], tuple[list[int], list[int], list[int]]]:
        """A loop repeats a few steps with constant strides, so the differences repeat too, and compress well."""
        instructions: list[int] = []
        allocations: list[int] = []
        partitions: list[int] = []
        columns: list[int] = []
        latest: dict[int, list[tuple[int, int, int]]] = {}
        for step in self._trace.instructions:
            patterns, places = [], []
            for access in step.writes + step.reads:
                access = _without_indices(access) if access.dynamic else access
                column = access.offset - access.partition * access.allocation.pitch
                patterns.append(self._patterns[_pattern_row(access, column)])
                places.append((self._allocations[access.allocation], access.partition, column))
            kind = self._steps[self._forms[step.form], self._stack(step.stack), step.core, step.flops, tuple(patterns)]
            instructions.append(kind)
            for now, before in zip(places, latest.get(kind) or [(0, 0, 0)] * len(places), strict=True):
                allocations.append(now[0] - before[0])
                partitions.append(now[1] - before[1])
                columns.append(now[2] - before[2])
            latest[kind] = places
        return instructions, (allocations, partitions, columns)

    def _stack(self, stack: Stack) -> int:
        if stack not in self._known_stacks:
            self._known_stacks[stack] = self._add_stack(stack.frames)
        return self._known_stacks[stack]

    def _add_stack(self, frames: Iterable[Frame]) -> int:
        rows = [FrameRow(self._files[frame.file], frame.line, frame.function) for frame in frames]
        return self._stacks[tuple(self._frames[row] for row in rows)]

    def _allocation_row(self, allocation: Allocation) -> AllocationRow:
        return AllocationRow(
            allocation.space.name,
            str(allocation.dtype),
            allocation.shape,
            self._stack(allocation.stack),
            str(allocation.name),
            allocation.on_chip,
            allocation.partitions,
            allocation.row_bytes,
            allocation.pitch,
            allocation.address,
            allocation.is_input,
        )

    def _finding_row(self, finding: Finding) -> FindingRow:
        quotes_values = finding.entry is not None and finding.entry.quotes_values
        message = WITHHELD if quotes_values or self._private(finding.file) else finding.message
        stack = self._add_stack(finding.stack)
        return FindingRow(
            finding.kind, finding.severity, message, finding.rule, finding.related_lines, stack, finding.count
        )


def _without_indices(access: Access) -> Access:
    """A run-time address is moved to the start of its allocation, and in HBM made to span all of it.

    On chip, the first partition stays, since it decides which DMA engines move the data.
    """
    allocation = access.allocation
    start = allocation.address[1] if allocation.address else 0
    length = access.stop - access.start if allocation.on_chip else allocation.row_bytes
    return access._replace(offset=access.partition * allocation.pitch + start, start=start, stop=start + length)


def _pattern_row(access: Access, column: int) -> tuple[Any, ...]:
    """The fields of a `PatternRow`, which would take longer to make."""
    return (
        access.dtype,
        access.shape,
        access.strides,
        access.partitions,
        access.start - column,
        access.stop - column,
        access.whole,
        access.dynamic,
        access.gathered,
        access.share,
    )


def _form_row(form: Form) -> FormRow:
    alternative = form.alternative.name if form.alternative else None
    arguments = tuple(form.arguments.items())
    return FormRow(
        form.op, form.engine.name, form.writes, form.reads, arguments, form.mode, form.trigger.name, alternative
    )


def _relative(file: str, root: str | PathLike[str] | None) -> str:
    if root is not None and PurePath(file).is_absolute():
        for path, folder in ((Path(file), Path(root).absolute()), (Path(file).resolve(), Path(root).resolve())):
            if path.is_relative_to(folder):
                return path.relative_to(folder).as_posix()
    return file
