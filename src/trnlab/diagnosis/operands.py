"""Which elements of its operands an instruction used for some elements of its result."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from trnlab.diagnosis.recording import Elements, Read, Recording, Run, Store
from trnlab.sim.isa.dma_transpose import TRANSPOSE_AXES
from trnlab.trace.collectives import is_collective
from trnlab.trace.record import Access, Instruction


class Use(Enum):
    ALL = auto()
    """Each of these elements went into the result."""
    EQUAL = auto()
    """The result is a copy of some of them."""
    SOME = auto()


class Operand(NamedTuple):
    read: Read
    use: Use
    steers: bool = False
    """Whether it gave an address, and not a value."""


class Sources(NamedTuple):
    elements: list[Elements]
    sure: bool
    """Whether all of them were used."""
    whole: bool
    """Whether no other value was: none that nothing wrote, and none that was written as another type."""
    steers: bool


Rule = Callable[[Access, np.ndarray, Access], np.ndarray]
"""From a destination with some of its elements to the elements of an operand."""
_RUNNING = ("accumulator", "reduce_res")
_REGISTERS = ("accumulator", "reduce_init")
"""The roles that a running reduction writes, and those that it starts from."""


def _count(access: Access) -> int:
    return math.prod(access.shape)


def _all(dst: Access, indices: np.ndarray, src: Access) -> np.ndarray:
    return np.arange(_count(src))


def _same(dst: Access, indices: np.ndarray, src: Access) -> np.ndarray:
    """An operand that is smaller has one value for each partition, or one for all."""
    return indices if _count(src) == _count(dst) else _rows(dst, indices, src)


def _groups(groups: np.ndarray, size: int) -> np.ndarray:
    return (np.unique(groups)[:, None] * size + np.arange(size)).ravel()


def _rows(dst: Access, indices: np.ndarray, src: Access) -> np.ndarray:
    if src.shape[0] != dst.shape[0]:
        return _all(dst, indices, src)
    return _groups(indices // dst.free_size, src.free_size)


def _reduced(dst: Access, indices: np.ndarray, src: Access) -> np.ndarray:
    return _groups(indices, _count(src) // _count(dst))


def _down(columns: np.ndarray, width: int, src: Access) -> np.ndarray:
    return (np.arange(0, _count(src), width)[:, None] + np.unique(columns)).ravel()


def _columns(dst: Access, indices: np.ndarray, src: Access) -> np.ndarray:
    return _down(indices % dst.free_size, dst.free_size, src)


def _stationary(dst: Access, indices: np.ndarray, src: Access) -> np.ndarray:
    return _down(indices // dst.free_size, dst.shape[0], src)


def _transposed(dst: Access, indices: np.ndarray, src: Access) -> np.ndarray:
    rows, columns = np.divmod(indices, dst.free_size)
    return np.asarray(columns * src.free_size + rows)


def _permuted(dst: Access, indices: np.ndarray, src: Access) -> np.ndarray:
    return _all(dst, indices, src).reshape(src.shape).transpose(TRANSPOSE_AXES[len(src.shape)]).ravel()[indices]


def _scanned(dst: Access, indices: np.ndarray, src: Access) -> np.ndarray:
    if _count(src) != _count(dst):
        return _rows(dst, indices, src)
    last = np.full(dst.shape[0], -1)
    np.maximum.at(last, *np.divmod(indices, dst.free_size))
    return np.flatnonzero(np.arange(dst.free_size) <= last[:, None])


def _even_or_odd(dst: Access, indices: np.ndarray, src: Access) -> np.ndarray:
    rows = _rows(dst, indices, src)
    return rows[np.isin(rows // src.free_size * 2 + rows % src.free_size % 2, indices // 3)]


_BY_ELEMENT = (
    *("dma_copy", "dma_compute", "tensor_copy", "tensor_copy_predicated", "sendrecv", "sendrecv_compute"),
    *("tensor_tensor", "tensor_scalar", "scalar_tensor_tensor", "tensor_scalar_reduce", "reciprocal", "dropout"),
    *("activation", "activation_reduce", "activate2", "exponential", "affine_select", "select_reduce", "range_select"),
    "all_reduce",
)
_RULES: dict[str | tuple[str, str], tuple[Rule, Use]] = {
    **dict.fromkeys(_BY_ELEMENT, (_same, Use.ALL)),
    **dict.fromkeys(("bn_aggr", "nc_find_index8", "nonzero_with_count", "nc_match_replace8"), (_rows, Use.ALL)),
    **dict.fromkeys(("tensor_tensor_scan", "tensor_scalar_cumulative"), (_scanned, Use.ALL)),
    **dict.fromkeys(("max8", ("nc_n_gather", "data"), ("local_gather", "src_buffer")), (_rows, Use.EQUAL)),
    **dict.fromkeys(("all_gather", "all_to_all"), (_all, Use.EQUAL)),
    **dict.fromkeys(("nc_transpose", ("nc_matmul", "data")), (_transposed, Use.ALL)),
    "tensor_reduce": (_reduced, Use.ALL),
    "tensor_partition_reduce": (_columns, Use.ALL),
    "nc_stream_shuffle": (_columns, Use.EQUAL),
    "dma_transpose": (_permuted, Use.ALL),
    "bn_stats": (_even_or_odd, Use.ALL),
    ("nc_match_replace8", "data"): (_same, Use.ALL),
    ("nc_n_gather", "indices"): (_same, Use.ALL),
    ("nc_matmul", "stationary"): (_stationary, Use.ALL),
    ("nc_matmul", "moving"): (_columns, Use.ALL),
    ("nc_matmul", "identity"): (_columns, Use.ALL),
    ("nc_matmul", "dst"): (_same, Use.ALL),
}
"""By instruction, or by instruction and role. Of any other, some elements of each operand are taken to be used."""


def sources(recording: Recording, store: Store, indices: np.ndarray) -> Iterator[Sources]:
    """For each operand, the stores that gave these elements of an instruction's result their values."""
    for read, use, steers in _operands(recording, store, indices):
        found, whole = recording.writers(read)
        if read.access.allocation is store.access.allocation and store.step and store.step.op == "nc_matmul":
            # It adds only to what was written through the same tile.
            found, whole = [each for each in found if each.store.access.allocation is read.access.allocation], True
        whole &= all(each.store.access.dtype.storage == read.access.dtype.storage for each in found)
        if use is Use.EQUAL:
            yield from _copied(found, Elements(store, indices), whole)
        else:
            yield Sources(found, use is Use.ALL, whole, steers)


def _copied(found: list[Elements], result: Elements, whole: bool) -> Iterator[Sources]:
    """Where several calls wrote an equal value, which of them was copied is unknown."""
    if result.store.values is None or not whole or any(each.store.values is None for each in found):
        yield Sources(found, False, whole, False)
        return
    wanted, equal = result.store.values[result.indices].astype(np.float64), []
    for store, indices in found:
        assert store.values is not None
        values = store.values[indices].astype(result.store.values.dtype).astype(np.float64)
        if (is_equal := np.isin(values, wanted) | (np.isnan(values) & np.isnan(wanted).any())).any():
            equal.append(Elements(store, indices[is_equal]))
    is_one_element = sum(each.indices.size for each in equal) <= wanted.size
    yield Sources(equal, is_one_element, True, False)


def _operands(recording: Recording, store: Store, indices: np.ndarray) -> Iterator[Operand]:
    step, dst = store.step, store.access
    assert step is not None
    target = next((role for role, access in zip(step.form.writes, step.writes, strict=True) if access is dst), "")
    start = recording.first_store[step]
    reduces_dst = target in _RUNNING and store.time > start
    if reduces_dst:  # of which a mask has already removed its part
        result = step.writes[0]
        yield Operand(Read(store.run, step.core, result, _rows(dst, indices, result), store.time), Use.ALL)
    for run, each in _participants(store.run, step):
        time = recording.first_store.get(each, start)
        for role, src in zip(each.form.reads, each.reads, strict=True):
            if _is_unused(each, role, target) or (reduces_dst and role not in _REGISTERS):
                continue
            rule, use = _rule(store, role, target, src)
            yield Operand(Read(run, each.core, src, rule(dst, indices, src), time), use, role == "index")


def _is_unused(step: Instruction, role: str, target: str) -> bool:
    if role == "dst":  # the elements that keep their old value are not among those written
        return step.op != "nc_matmul"
    if role in _REGISTERS:
        return target == "dst" and step.op != "tensor_scalar_cumulative"
    return is_collective(step) and role.startswith("srcs") and role[4:] != target[4:]


def _rule(store: Store, role: str, target: str, src: Access) -> tuple[Rule, Use]:
    step = store.step
    assert step is not None
    if _count(src) == 1 and not is_collective(step):
        return _all, Use.ALL
    if target in _RUNNING:
        return _rows, Use.ALL
    if role == "index":
        return _rows, Use.ALL if src.shape[0] == store.access.shape[0] else Use.SOME
    if step.op == "reduce_scatter":
        member = step.form.arguments["ranks"].index(store.run.trace.rank)
        return lambda dst, indices, src: indices + member * _count(dst), Use.ALL
    if step.op.startswith("collective_permute") and "reduce" not in step.op:
        return _all, Use.EQUAL
    return _RULES.get((step.op, role)) or _RULES.get(step.op) or (_all, Use.SOME)


def _participants(run: Run, step: Instruction) -> Iterator[tuple[Run, Instruction]]:
    """The instructions whose operands it gets: its own, the other core's, or those of its group's ranks."""
    if is_collective(step):
        position = _alike(run, step).index(step)
        for other in run.ranks:
            if other.trace.rank in step.form.arguments["ranks"]:
                yield from ((other, each) for each in _alike(other, step)[position : position + 1])
        return
    if step.partner is None or step.op != "sendrecv":
        yield run, step
    if step.partner is not None:
        yield run, step.partner


def _alike(run: Run, collective: Instruction) -> list[Instruction]:
    op, core, ranks = collective.op, collective.core, collective.form.arguments["ranks"]
    steps = run.trace.instructions
    return [step for step in steps if step.op == op and step.core == core and step.form.arguments["ranks"] == ranks]
