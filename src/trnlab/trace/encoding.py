"""From a trace to its file. Nothing that came from a tensor's values goes in."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import cache
from operator import attrgetter
from os import PathLike
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from trnlab.trace.columns import Columns, column, numbered
from trnlab.trace.contents import Contents
from trnlab.trace.enums import Space
from trnlab.trace.file_format import AllocationRow, Document, FindingRow, FormRow, FrameRow, pack
from trnlab.trace.findings import Finding
from trnlab.trace.record import Access, Form, Instruction
from trnlab.trace.sites import Frame, Stack

WITHHELD = "A saved trace leaves this message out, since it could quote data or private source."
_ALLOCATION_FACTS = attrgetter(*AllocationRow._fields)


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
        self._patterns, self._steps = _Table(), _Table()
        self._known_stacks: dict[Stack, int] = {}

    def document(self, root: str | PathLike[str] | None) -> Document:
        trace = self._trace
        instructions = self._step_kinds()
        tensors = {tensor: place for place, tensor in enumerate(trace.allocations)}
        outputs = {label: tensors[allocation] for label, allocation in trace.outputs.items()}
        kinds, allocations = numbered(map(_ALLOCATION_FACTS, tensors))
        allocation_kinds = [self._allocation_row(*facts) for facts in kinds]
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
            allocation_kinds=allocation_kinds,
            patterns=list(self._patterns),
            allocations=allocations.tolist(),
            steps=list(self._steps),
            instructions=instructions,
            places=_places(trace.columns, instructions),
            after=[(position, positions[other]) for step, position in positions.items() for other in step.after],
            partners=[(position, positions[step.partner]) for step, position in positions.items() if step.partner],
            outputs=outputs,
            findings=findings,
            unknowns=unknowns,
            statements=statements,
        )

    def _step_kinds(self) -> list[int]:
        known: dict[tuple[Instruction, Stack], int] = {}
        kinds = []
        for step in self._trace.instructions:
            if (kind := known.get(key := (step.like or step, step.stack))) is None:
                patterns = tuple([self._patterns[_pattern_row(access)] for access in step.writes + step.reads])
                row = self._forms[step.form], self._stack(step.stack), step.core, step.flops, patterns
                kind = known[key] = self._steps[row]
            kinds.append(kind)
        return kinds

    def _stack(self, stack: Stack) -> int:
        if stack not in self._known_stacks:
            self._known_stacks[stack] = self._add_stack(stack.frames)
        return self._known_stacks[stack]

    def _add_stack(self, frames: Iterable[Frame]) -> int:
        rows = [FrameRow(self._files[frame.file], frame.line, frame.function) for frame in frames]
        return self._stacks[tuple(self._frames[row] for row in rows)]

    def _allocation_row(
        self, space: Space, dtype: str, shape: Any, stack: Stack, name: str, *rest: Any
    ) -> AllocationRow:
        return AllocationRow(space.name, str(dtype), shape, self._stack(stack), str(name), *rest)

    def _finding_row(self, finding: Finding) -> FindingRow:
        quotes_values = finding.entry is not None and finding.entry.quotes_values
        message = WITHHELD if quotes_values or self._private(finding.file) else finding.message
        stack = self._add_stack(finding.stack)
        return FindingRow(
            finding.kind, finding.severity, message, finding.rule, finding.related_lines, stack, finding.count
        )


def _places(columns: Columns, kinds: list[int]) -> tuple[list[int], list[int], list[int]]:
    """A loop repeats a few steps with constant strides, so the differences repeat too, and compress well.

    A run-time address is moved to the start of its allocation. On chip, the first partition stays, since it decides
    which DMA engines move the data.
    """
    partition, pitch = column(columns.accesses, "partition"), column(columns.allocations, "pitch")[columns.tensor]
    byte = column(columns.accesses, "offset") - partition * pitch
    dynamic = np.flatnonzero(column(columns.accesses, "dynamic", bool))
    byte[dynamic] = [(access.allocation.address or (0, 0))[1] for access in columns.regions(dynamic)]
    slot = np.arange(len(byte)) - np.searchsorted(columns.position, columns.position)
    series = np.array(kinds, np.int64)[columns.position] * (slot.max(initial=0) + 1) + slot
    order = np.argsort(series, kind="stable")
    is_later = np.diff(series[order]) == 0
    places = np.array([columns.tensor, partition, byte])
    places[:, order[1:][is_later]] -= places[:, order[:-1][is_later]]
    return tuple(places.tolist())


def _pattern_row(access: Access) -> tuple[Any, ...]:
    """The fields of a `PatternRow`, which would take longer to make. In HBM, a run-time address spans its tensor."""
    allocation = access.allocation
    if access.dynamic:
        bounds = 0, access.stop - access.start if allocation.on_chip else allocation.row_bytes
    else:
        byte = access.offset - access.partition * allocation.pitch
        bounds = access.start - byte, access.stop - byte
    flags = access.whole, access.dynamic, access.gathered, access.share
    return access.dtype, access.shape, access.strides, access.partitions, *bounds, *flags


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
