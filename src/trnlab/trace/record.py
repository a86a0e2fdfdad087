"""The record of a launch: which instruction touched which bytes, from which calls. It holds facts, not prices."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from trnlab.trace.dtypes import DType
from trnlab.trace.enums import Engine, Space
from trnlab.trace.sites import Site, Stack


@dataclass(slots=True, eq=False)
class LoopBody:
    """One iteration of a device loop."""

    site: Site
    finished: bool = False


@dataclass(slots=True, eq=False)
class Allocation:
    """One `nl.ndarray`, kernel argument or register."""

    space: Space
    dtype: DType
    shape: tuple[int, ...]
    stack: Stack
    name: str
    on_chip: bool
    partitions: int
    """1 in HBM, which is one long row."""
    row_bytes: int
    """Bytes per partition."""
    pitch: int
    """Bytes from one partition to the next in the memory that backs it."""
    address: tuple[int, int] | None = None
    """(partition, byte), for a tile placed by hand."""
    is_input: bool = False
    loop: LoopBody | None = None

    @property
    def site(self) -> Site:
        return self.stack.site

    @property
    def nbytes(self) -> int:
        return self.partitions * self.row_bytes

    def __str__(self) -> str:
        kind = "argument" if self.is_input else "tile" if self.on_chip else "tensor"
        name = f" '{self.name}'" if self.name else ""
        if self.space is Space.register:
            return self.name
        where = "" if self.is_input else f" of line {self.site.line}"
        return f"{kind}{name} {self.shape} {self.dtype}{where}"


class Access(NamedTuple):
    """The region of one operand.

    `partition`, `partitions`, `start` and `stop` bound it. They count from the start of the allocation, or, for a
    tile placed by hand, from the start of SBUF or PSUM.
    """

    allocation: Allocation
    dtype: DType
    shape: tuple[int, ...]
    offset: int
    """In bytes of the backing memory, as are `strides`."""
    strides: tuple[int, ...]
    partition: int
    partitions: int
    start: int
    stop: int
    whole: bool
    """Whether it covers the allocation."""
    dynamic: bool = False
    """Whether its address came from a run-time value."""
    gathered: bool = False
    """Whether run-time indices pick its rows or columns, as in a gather or scatter."""
    share: float = 1.0
    """The share of its rows that were in bounds, and so were not skipped."""
    picks: Any = None
    """The NumPy index that selects its elements from a view of shape `pool`. This and what follows is never saved."""
    pool: tuple[int, ...] = ()
    kept: np.ndarray | None = None
    """Which entries of the first axis were in bounds, if some were skipped; `picks` names only those."""

    @property
    def free_size(self) -> int:
        """Elements per partition."""
        return math.prod(self.shape[1:])

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def take(self, backing: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
        """This region of `backing`: a view where it can be one."""
        view = self._view(backing, dtype)
        return view if self.picks is None else view[self.picks]

    def put(self, backing: np.ndarray, dtype: np.dtype[Any], values: Any) -> None:
        self._view(backing, dtype)[... if self.picks is None else self.picks] = values

    def _view(self, backing: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
        """`backing` has one item per byte of memory; its items may be wider than a byte."""
        scale = backing.itemsize
        strides = self.strides if scale == 1 else tuple(scale * stride for stride in self.strides)
        return np.ndarray(self.pool or self.shape, dtype, backing, scale * self.offset, strides)


@dataclass(slots=True, eq=False)
class Form:
    """An instruction less its regions and its place. A launch makes each form once, so forms compare by identity."""

    op: str
    engine: Engine
    writes: tuple[str, ...]
    """The role of each operand that is written, such as `dst`."""
    reads: tuple[str, ...]
    """Those of the operands that are read. The tiles that hold run-time indices come last, as `index`."""
    arguments: dict[str, Any]
    """Every argument that is not a tensor, defaults included. Operators and enum members are given by name."""
    mode: Any = None
    """An activation's function, a DMA's descriptor mode, or a matmul's `(tile_position, tile_size)`."""
    trigger: Engine = Engine.unknown
    """The engine that the kernel chose to start a DMA."""
    alternative: Engine | None = None
    """Another engine that the compiler is free to choose."""


@dataclass(slots=True, eq=False)
class Instruction:
    form: Form
    core: int
    stack: Stack
    reads: tuple[Access, ...]
    writes: tuple[Access, ...]
    flops: int = 0
    after: tuple[Instruction, ...] = ()
    """Order that the kernel asked for, beyond what the regions imply."""
    partner: Instruction | None = None
    """For a barrier or an exchange: the other core's half of it."""
    digest: int = 0
    """A checksum of the values of a store to shared HBM at LNC 2, or of a device loop's index. It is never saved."""
    like: Instruction | None = field(default=None, init=False, repr=False)
    """An earlier one that is known to differ only in its line, its tensors and where in each partition its operands
    start. It is never saved, and `dataclasses.replace` drops it."""

    @property
    def op(self) -> str:
        return self.form.op

    @property
    def engine(self) -> Engine:
        return self.form.engine

    @property
    def site(self) -> Site:
        return self.stack.site

    @property
    def operands(self) -> dict[str, Access]:
        """The regions by role."""
        return dict(zip(self.form.writes + self.form.reads, self.writes + self.reads, strict=True))
