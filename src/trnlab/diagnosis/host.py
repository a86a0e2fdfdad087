"""Which result of which launch an array on the host is. The code around a kernel may slice, copy or cast it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from trnlab.diagnosis.recording import Read, Recording, Returned, Store

_TELLING = 4
"""Fewer distinct values than this may be equal by chance."""


class Match(NamedTuple):
    result: Returned
    indices: np.ndarray
    """For each element of the array, in its shape: which of the result's it is, or -1 if that is unknown."""

    def read(self, elements: np.ndarray) -> Read:
        result = self.result
        return Read(result.run, None, result.access, self.indices.ravel()[elements], result.time)


def find(results: Sequence[Returned], array: np.ndarray, values: np.ndarray) -> Match | None:
    """`values` are those that the array held at the time. Nothing is found if the host changed any of them."""
    for result in reversed(results):
        indices = _by_address(array, result.host)
        if indices is not None and _equal(result.values.ravel()[indices], values).all():
            return Match(result, indices)
    if values.size < _TELLING:
        return None
    is_telling = _is_telling(values)
    copies = [
        Match(result, indices)
        for result in results
        if is_telling or result.values.size == values.size
        for indices in _by_values(values, result.values)
    ]
    return copies[0] if len({id(copy.result) for copy in copies}) == 1 else None


def find_row(results: Sequence[Returned], values: np.ndarray, element: int) -> Match | None:
    """For an array that was put together from several results: the row of one element, if one result has it once."""
    width = values.shape[-1] if values.ndim else 1
    start = element - element % width
    if not _is_telling(row := values.ravel()[start : start + width]):
        return None
    found = []
    for result in results:
        if (length := result.values.shape[-1]) >= width:
            rows = result.values.reshape(-1, length)[:, :width]
            found += [(result, number * length) for number in np.flatnonzero(_equal(rows, row).all(axis=1))]
    if len(found) != 1:
        return None
    indices = np.full(values.size, -1)
    indices[start : start + width] = found[0][1] + np.arange(width)
    return Match(found[0][0], indices.reshape(values.shape))


def earlier_results(recording: Recording, argument: Store) -> list[Returned]:
    return [result for result in recording.returned if result.time < argument.time]


def find_argument(recording: Recording, argument: Store) -> Match | None:
    if argument.host is None or argument.values is None:
        return None
    return find(earlier_results(recording, argument), argument.host, argument.values.reshape(argument.host.shape))


def _by_address(view: np.ndarray, array: np.ndarray) -> np.ndarray | None:
    if view.dtype != array.dtype or not np.may_share_memory(view, array):
        return None
    own, wanted = _places(array).ravel(), _places(view)
    order = np.argsort(own, kind="stable")
    indices = order[np.searchsorted(own, wanted, sorter=order).clip(max=own.size - 1)]
    return np.asarray(indices) if np.array_equal(own[indices], wanted) else None


def _places(array: np.ndarray) -> np.ndarray:
    axes: Sequence[np.ndarray] = np.indices(array.shape, sparse=True)
    return np.asarray(array.ctypes.data + sum(axis * step for axis, step in zip(axes, array.strides, strict=True)))


def _by_values(copy: np.ndarray, original: np.ndarray) -> Iterator[np.ndarray]:
    """If it is the original in another shape, without its padding, or transposed."""
    if not original.size or copy.size > original.size:
        return
    every: np.ndarray = np.arange(original.size).reshape(original.shape)
    for source in (every, every.T):
        rows, width = source.reshape(-1, source.shape[-1]), copy.shape[-1]
        corner = source[tuple(map(slice, copy.shape))] if source.ndim == copy.ndim else source
        for part in (source, corner, rows[: copy.size // width, :width]):
            if part.size == copy.size and _equal(original.ravel()[indices := part.reshape(copy.shape)], copy).all():
                yield indices
                return


def _equal(original: np.ndarray, copy: np.ndarray) -> np.ndarray:
    """A cast that overflows makes another value."""
    if original.dtype.names or copy.dtype.names:
        return np.asarray(original.dtype == copy.dtype and original.tobytes() == copy.tobytes()).reshape(1, 1)
    with np.errstate(all="ignore"):
        cast = original.astype(copy.dtype, copy=False)
        same = (cast == copy) | (np.isnan(cast) & np.isnan(copy))
        return np.asarray(same & (np.isfinite(cast) == np.isfinite(original)))


def _is_telling(values: np.ndarray) -> bool:
    return not values.dtype.names and np.unique(values.astype(np.float64)).size >= _TELLING
