"""Every store of a case's launches, and the look-up from an element that was read to the store that wrote it."""

from __future__ import annotations

import itertools
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from trnlab.cases.diagnosis import Execution
from trnlab.diagnosis.clock import Clock
from trnlab.diagnosis.loops import LoopReader
from trnlab.sim.isa.values import with_skipped_rows
from trnlab.sim.state.context import current
from trnlab.sim.state.machine import Machine
from trnlab.sim.state.observer import HostArrays
from trnlab.trace import Trace
from trnlab.trace.dtypes import FLOATS, NARROW_FLOATS
from trnlab.trace.record import Access, Instruction
from trnlab.trace.targets import PARTITIONS

ROOM = 256 << 20
"""Bytes for values. As much again goes to those with a NaN or an infinity among them."""


@dataclass(eq=False)
class Run:
    """One launch on one rank."""

    trace: Trace
    ranks: list[Run] = field(repr=False)
    number: int = 0
    """From 1."""
    cores_share_work: bool = True
    """If not, each core starts from the caller's arguments."""


@dataclass(eq=False, slots=True)
class Store:
    """What one instruction wrote to one operand, or what an argument held. Elements go by their flat index."""

    run: Run
    step: Instruction | None
    access: Access
    time: int
    values: np.ndarray | None
    """None if there was no room."""
    is_finite: bool
    written: np.ndarray | None = None
    """A mask, if not all elements were."""
    overflowed: np.ndarray | None = None
    """A mask of the elements that were finite until they were rounded."""
    loops: dict[str, int] = field(default_factory=dict)
    host: np.ndarray | None = None
    """For an argument, the caller's array."""


class Returned(NamedTuple):
    """A result of a launch, or an argument that it wrote."""

    run: Run
    access: Access
    time: int
    host: np.ndarray
    values: np.ndarray
    """As they were then."""


class Elements(NamedTuple):
    store: Store
    indices: np.ndarray


class Read(NamedTuple):
    """Elements of a region, as a core saw them at a time."""

    run: Run
    core: int | None
    access: Access
    indices: np.ndarray
    time: int


class Recording:
    """An observer of the simulator."""

    rounds = True

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.returned: list[Returned] = []
        self.launches = 0
        self.has_narrow_floats = False
        self.first_store: dict[Instruction, int] = {}
        """When each instruction began to write, which is after it has read."""
        self._runs: dict[Trace, Run] = {}
        self._ranks: defaultdict[object, list[Run]] = defaultdict(list)
        self._stores: defaultdict[Hashable, list[Store]] = defaultdict(list)
        self._zeros = cache(partial(np.zeros, dtype=np.uint8))
        """By their number. `writers` marks the bytes that it looks for, and clears them again."""
        self._times = itertools.count()
        self._used = 0
        self._loops = LoopReader()

    def begin(self, machine: Machine, arguments: HostArrays) -> None:
        run = self._runs[machine.trace] = Run(machine.trace, self._ranks[machine.world])
        run.ranks.append(run)
        for access, array in arguments:
            values = array.view(access.dtype.storage) if access.dtype.lane else array
            self._add(run, None, access, values.astype(access.dtype.storage)).host = array

    def store(self, access: Access, values: np.ndarray, where: np.ndarray | None) -> np.ndarray:
        self.clock.check()
        core = current()
        stored = with_skipped_rows(access, values).astype(access.dtype.storage, order="C")
        store = self._add(self._runs[core.machine.trace], core.latest, access, stored)
        store.loops = self._loops.variables(core.entry)
        self.first_store.setdefault(core.latest, store.time)
        if where is not None:
            store.written = with_skipped_rows(access, where != 0).ravel()
        if access.dtype in NARROW_FLOATS:
            self.has_narrow_floats = True
            if not store.is_finite and store.values is not None:
                store.overflowed = (np.isfinite(with_skipped_rows(access, values)) & ~np.isfinite(stored)).ravel()
        return values

    def end(self, machine: Machine, results: HostArrays) -> None:
        run, time = self._runs[machine.trace], next(self._times)
        self.launches += not machine.trace.rank
        run.number, run.cores_share_work = self.launches, machine.asked_for_core
        distinct = {id(array): (access, array) for access, array in results}
        self.returned += (Returned(run, access, time, array, array.copy()) for access, array in distinct.values())

    def _add(self, run: Run, step: Instruction | None, access: Access, values: np.ndarray) -> Store:
        is_finite = access.dtype not in FLOATS or bool(np.isfinite(values).all())
        has_room = self._used + values.nbytes <= ROOM * (1 if is_finite else 2)
        self._used += values.nbytes * has_room
        store = Store(run, step, access, next(self._times), values.ravel() if has_room else None, is_finite)
        self._stores[_memory(run, step.core if step else None, access)].append(store)
        return store

    def writers(self, read: Read) -> tuple[list[Elements], bool]:
        """The stores whose values were read, latest first, and whether they account for every element."""
        places = addresses(read.access, read.indices)
        if not places.size:
            return [], True
        allocation = read.access.allocation
        size = allocation.nbytes if allocation.address is None else PARTITIONS * allocation.pitch
        wanted = self._zeros(size)
        columns = places % allocation.pitch if allocation.on_chip else places
        low, high = int(columns.min()), int(columns.max())
        found = []
        wanted[places] = 1
        try:
            for store in self._earlier(read):
                if store.access.start <= high and low < store.access.stop and (hits := _claim(store, wanted)).size:
                    found.append(Elements(store, hits))
                    if not wanted[places].any():
                        return found, True
            return found, False
        finally:
            wanted[places] = 0

    def _earlier(self, read: Read) -> Iterator[Store]:
        stores = self._stores[_memory(read.run, read.core, read.access)]
        is_apart = read.access.allocation.is_input and read.core is not None and not read.run.cores_share_work
        for position in reversed(range(bisect_left(stores, read.time, key=lambda store: store.time))):
            self.clock.check()
            store = stores[position]
            if not (is_apart and store.step and store.step.core != read.core):
                yield store

    def execution(self, store: Store) -> Execution:
        step, run = store.step, store.run
        assert step is not None
        call = step.stack, step.core, step.op
        alike = [each for each in run.trace.instructions if (each.stack, each.core, each.op) == call]
        return Execution(
            op=step.op,
            stack=step.stack.frames,
            iteration=alike.index(step) + 1,
            iterations=len(alike),
            loops=store.loops,
            kernel=run.trace.name,
            launch=run.number if self.launches > 1 else None,
            rank=run.trace.rank if len(run.ranks) > 1 else None,
            core=step.core if run.trace.lnc > 1 else None,
        )


def addresses(access: Access, indices: np.ndarray) -> np.ndarray:
    """The first byte of each of these elements, less those of rows that were skipped."""
    axes = list(np.unravel_index(indices, access.shape))
    if access.kept is not None:
        axes = [axis[access.kept[axes[0]]] for axis in axes]
        axes[0] = (np.cumsum(access.kept) - 1)[axes[0]]
    if isinstance(access.picks, tuple):
        axes[1] = access.picks[1][axes[0], axes[1]]
    elif access.picks is not None:
        axes[0] = access.picks[axes[0]]
    return np.asarray(access.offset + sum(axis * stride for axis, stride in zip(axes, access.strides, strict=True)))


def _claim(store: Store, wanted: np.ndarray) -> np.ndarray:
    """The elements that a store wrote to wanted bytes, which are then wanted no more."""
    access = store.access
    is_hit = with_skipped_rows(access, access.take(wanted, access.dtype.bits) != 0).ravel()
    hits = np.flatnonzero(is_hit if store.written is None else is_hit & store.written)
    places = addresses(access, hits)
    wanted[places[:, None] + np.arange(access.dtype.itemsize)] = 0
    if access.picks is None and 0 not in access.strides:
        return hits
    return hits[::-1][np.unique(places[::-1], return_index=True)[1]]  # of two writes to one place, the later stays


def _memory(run: Run, core: int | None, access: Access) -> Hashable:
    """Tiles that are placed by hand share their core's."""
    allocation = access.allocation
    return allocation if allocation.address is None else (run, core, allocation.space)
