"""The layout of a saved trace: one JSON document, compressed with gzip.

Whatever repeats is interned: it stands once in a table, and columns of integers refer to it by position.
"""

from __future__ import annotations

import json
import re
import zlib
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveInt, ValidationError

from trnlab.trace.findings import Severity

FORMAT = 1
"""Raise this when an earlier trnlab would misread the document."""
MAX_DOCUMENT_BYTES = 1 << 30
_GZIP = 16 + zlib.MAX_WBITS
_HEADER = re.compile(rb'\{"trnlab_trace":(\d{1,9}),')

Index = NonNegativeInt


class UnknownFormatError(Exception):
    pass


class FrameRow(NamedTuple):
    file: Index
    line: int
    function: str


class FormRow(NamedTuple):
    op: str
    engine: str
    writes: tuple[str, ...]
    reads: tuple[str, ...]
    arguments: tuple[tuple[str, Any], ...]
    mode: str | tuple[tuple[int, ...], tuple[int, ...]] | None
    trigger: str
    alternative: str | None


class AllocationRow(NamedTuple):
    space: str
    dtype: str
    shape: tuple[NonNegativeInt, ...]
    stack: Index
    name: str
    on_chip: bool
    partitions: NonNegativeInt
    row_bytes: NonNegativeInt
    pitch: NonNegativeInt
    address: tuple[int, int] | None
    is_input: bool


class PatternRow(NamedTuple):
    """An access, less its allocation and its place."""

    dtype: str
    shape: tuple[PositiveInt, ...]
    strides: tuple[int, ...]
    partitions: int
    start: int
    """From the first element, as is `stop`."""
    stop: int
    whole: bool
    dynamic: bool
    gathered: bool
    share: float


class FindingRow(NamedTuple):
    kind: str
    severity: Severity
    message: str
    rule: str
    related_lines: tuple[int, ...]
    stack: Index
    times: PositiveInt


class Document(BaseModel):
    model_config = ConfigDict(extra="forbid")

    trnlab_trace: int = FORMAT
    name: str
    target: str
    lnc: PositiveInt
    lowering: int
    rank: NonNegativeInt
    finished: bool

    files: list[str]
    frames: list[FrameRow]
    stacks: list[tuple[Index, ...]]
    forms: list[FormRow]
    allocation_kinds: list[AllocationRow]
    patterns: list[PatternRow]

    allocations: list[Index]
    """The kind of each."""
    steps: list[tuple[Index, Index, Index, NonNegativeInt, tuple[Index, ...]]]
    """The distinct instructions, less their operands' places: form, stack, core, FLOPs, and each operand's pattern."""
    instructions: list[Index]
    """The step of each."""
    places: tuple[list[int], list[int], list[int]]
    """For each operand in turn: allocation, partition and byte, each less that of the same step's last instance."""
    after: list[tuple[Index, Index]]
    partners: list[tuple[Index, Index]]

    outputs: dict[str, Index]
    findings: list[FindingRow]
    unknowns: list[tuple[Index, int, str]]
    statements: list[tuple[Index, int, str, str]]
    """File, line, function and text."""


def pack(document: Document) -> bytes:
    fields = {name: getattr(document, name) for name in Document.model_fields}
    # The default is for NumPy's numbers, from a kernel.
    text = json.dumps(fields, separators=(",", ":"), check_circular=False, default=lambda number: number.item())
    return zlib.compress(text.encode(), wbits=_GZIP)


def unpack(data: bytes) -> Document:
    """Raises `ValueError` for anything but a sound document. gzip's checksum finds a changed byte."""
    reader = zlib.decompressobj(_GZIP)
    try:
        text = reader.decompress(data, MAX_DOCUMENT_BYTES)
    except zlib.error as problem:
        raise ValueError(f"it does not decompress ({problem})") from None
    if reader.unconsumed_tail:
        raise ValueError(f"it expands to more than {MAX_DOCUMENT_BYTES:,} bytes")
    if not reader.eof or reader.unused_data:
        raise ValueError("it has bytes after its end" if reader.eof else "it is cut short")
    header = _HEADER.match(text)
    if header is None:
        raise ValueError("it does not begin with a format number")
    if int(header[1]) > FORMAT:
        raise UnknownFormatError(f"format {int(header[1])}, and this trnlab knows formats up to {FORMAT}")
    try:
        return Document.model_validate(json.loads(text))
    except ValidationError as invalid:
        first = invalid.errors()[0]
        raise ValueError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
