"""From a file's document to a trace. One that contradicts itself raises `ValueError` or `LookupError`."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from trnlab.trace.contents import Contents
from trnlab.trace.dtypes import DType, find_dtype
from trnlab.trace.enums import Engine, Space
from trnlab.trace.file_format import AllocationRow, Document, FindingRow, FormRow
from trnlab.trace.findings import Finding
from trnlab.trace.record import Access, Allocation, Form, Instruction
from trnlab.trace.sites import Frame, Site, Stack
from trnlab.trace.statements import Statement
from trnlab.trace.targets import find_target

AnyTrace = TypeVar("AnyTrace", bound=Contents)


def decode(document: Document, kind: type[AnyTrace], root: str | PathLike[str] | None) -> AnyTrace:
    trace = kind(document.name, find_target(document.target), document.lnc, document.lowering, document.rank)
    if trace.lnc not in trace.target.lncs:
        raise ValueError(f"{trace.target.name} has no LNC {trace.lnc}")
    files = [file if root is None or file.startswith("<") else str(Path(root, file)) for file in document.files]
    frames = [Frame(files[file], line, function) for file, line, function in document.frames]
    stacks = [Stack(frames[index] for index in stack) for stack in document.stacks]
    allocations = [_allocation(document.allocation_kinds[index], stacks) for index in document.allocations]
    steps = trace.instructions = _instructions(document, stacks, allocations)
    for position, other in document.after:
        steps[position].after += (steps[other],)
    for position, other in document.partners:
        steps[position].partner = steps[other]
    trace.finished = document.finished
    trace.outputs = {label: allocations[index] for label, index in document.outputs.items()}
    trace.findings = [_finding(row, stacks[row.stack]) for row in document.findings]
    trace.unknowns = [(Site(files[file], line), what) for file, line, what in document.unknowns]
    trace.statements = {Site(files[file], line): Statement(*said) for file, line, *said in document.statements}
    if any(frame.site not in trace.statements for step in document.steps for frame in stacks[step[1]].frames):
        raise ValueError("a line has no statement")
    return trace


def _instructions(document: Document, stacks: list[Stack], allocations: list[Allocation]) -> list[Instruction]:
    forms = list(map(_form, document.forms))
    patterns = [(_dtype(row.dtype), *row[1:]) for row in document.patterns]
    if any(not row.shape or len(row.shape) != len(row.strides) for row in document.patterns):
        raise ValueError("a region's strides do not fit its shape")
    for form, _, core, _, operands in document.steps:
        if core >= document.lnc or len(operands) != len(forms[form].writes + forms[form].reads):
            raise ValueError(f"a {forms[form].op} has the wrong core or the wrong number of operands")
    count = sum(len(document.steps[kind][-1]) for kind in document.instructions)
    if any(len(column) != count for column in document.places):
        raise ValueError("its columns differ in length")
    changes = zip(*document.places, strict=True)
    latest = [[[0, 0, 0] for _ in step[-1]] for step in document.steps]
    instructions = []
    for kind in document.instructions:
        form, stack, core, flops, operands = document.steps[kind]
        accesses = []
        for pattern, place in zip(operands, latest[kind], strict=True):
            change = next(changes)
            index, partition, column = place[:] = place[0] + change[0], place[1] + change[1], place[2] + change[2]
            accesses.append(_access(allocations[index], partition, column, patterns[pattern]))
        written = len(forms[form].writes)
        reads, writes = tuple(accesses[written:]), tuple(accesses[:written])
        instructions.append(Instruction(forms[form], core, stacks[stack], reads, writes, flops))
    return instructions


def _access(allocation: Allocation, partition: int, column: int, pattern: tuple[Any, ...]) -> Access:
    dtype, shape, strides, partitions, start, stop, *rest = pattern
    offset = partition * allocation.pitch + column
    return Access(
        allocation, dtype, shape, offset, strides, partition, partitions, column + start, column + stop, *rest
    )


def _form(row: FormRow) -> Form:
    arguments = {name: _with_tuples(value) for name, value in row.arguments}
    alternative = Engine[row.alternative] if row.alternative else None
    return Form(
        row.op, Engine[row.engine], row.writes, row.reads, arguments, row.mode, Engine[row.trigger], alternative
    )


def _with_tuples(value: Any) -> Any:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


def _allocation(row: AllocationRow, stacks: list[Stack]) -> Allocation:
    return Allocation(Space[row.space], _dtype(row.dtype), row.shape, stacks[row.stack], *row[4:])


def _dtype(name: str) -> DType:
    dtype = find_dtype(name)
    if dtype is None:
        raise ValueError(f"{name!r} is not an element type")
    return dtype


def _finding(row: FindingRow, stack: Stack) -> Finding:
    return Finding(
        row.kind, row.severity, *stack.site, row.message, row.rule, row.related_lines, stack.frames, row.times
    )
