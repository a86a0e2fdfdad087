"""A kernel's own copy of its case's inputs, and which of them it overwrote."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from trnlab.cases.arrays import as_numpy, attributes, copy_inputs, flatten, is_array
from trnlab.cases.case import Case
from trnlab.cases.sites import definition_site
from trnlab.sim.launch import nested
from trnlab.sim.launch.arguments import Update
from trnlab.sim.launch.placeholders import is_placeholder
from trnlab.trace.findings import Finding, describe
from trnlab.trace.sites import Stack

KIND = "overwritten-input"


class _Input(NamedTuple):
    argument: int | str
    """Its position or keyword."""
    label: str
    before: Any
    now: Any


class Inputs:
    """A caller still needs what it passes, so a kernel may change only what it returns or its case `mutates`."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self.args, self.kwargs = copy_inputs(case)
        copies: dict[int | str, Any] = dict(enumerate(self.args)) | self.kwargs
        originals = (*case.args, *case.kwargs.values())
        self._inputs = [
            _Input(key, *found)
            for (key, copy), original in zip(copies.items(), originals, strict=True)
            for found in _pairs(_label(case.name_of(key)), original, copy, ())
        ]
        self._written: dict[int, Stack] = {}
        self._excused = {id(each.now) for each in self._inputs if case.may_mutate(each.argument)}

    def note(self, updates: Iterable[Update]) -> None:
        """Take note of a simulated launch's writes, which count even if they left the values as they were."""
        for update, each in itertools.product(updates, self._inputs):
            if np.may_share_memory(update.array, as_numpy(each.now)):
                self._written.setdefault(id(each.now), update.stack)
                if update.returned:
                    self._excused.add(id(each.now))

    def overwritten(self, output: Any, returns_copies: bool = False) -> list[Finding]:
        """With `returns_copies`, an output that equals a changed input may be that input, which is only a warning."""
        outputs, seen = flatten(output).values(), set(self._excused)
        findings = []
        for each in self._inputs:
            now, stack = as_numpy(each.now), self._written.get(id(each.now))
            if id(each.now) in seen or any(np.may_share_memory(now, array) for array in outputs):
                continue
            seen.add(id(each.now))
            if stack or not _same_bits(as_numpy(each.before), now):
                unsure = returns_copies and any(_same_bits(array.ravel(), now.ravel()) for array in outputs)
                findings.append(self._finding(each, stack, unsure))
        return findings

    def _finding(self, changed: _Input, stack: Stack | None, unsure: bool) -> Finding:
        problem = f"argument '{changed.label}' is overwritten, but not returned"
        meant = f"mutates=({self._case.name_of(changed.argument)!r},)"
        remedy = f"write to a new tensor. If it is meant to change, return it, or give the Case {meant}"
        where = stack or definition_site(self._case.kernel) or self._case.site
        return describe(KIND, problem, remedy, where, lenient=unsure)


def _label(name: int | str) -> str:
    return name if isinstance(name, str) else f"args[{name}]"


def _pairs(name: str, original: Any, copy: Any, inside: tuple[int, ...]) -> Iterator[tuple[str, Any, Any]]:
    for (path, before), now in zip(nested.walk(original), nested.leaves(copy), strict=True):
        if is_array(now):
            yield nested.label(name, path), before, now
        elif now is not before and id(now) not in inside:  # an object of a plain class that holds arrays
            for key, held in attributes(before).items():
                yield from _pairs(f"{nested.label(name, path)}.{key}", held, getattr(now, key), (*inside, id(now)))


def _same_bits(one: np.ndarray, other: np.ndarray) -> bool:
    if is_placeholder(one):
        return True
    if (
        one.itemsize != other.itemsize
        or one.itemsize not in (1, 2, 4, 8)
        or one.dtype.hasobject
        or other.dtype.hasobject
    ):
        return one.tobytes() == other.tobytes()
    return np.array_equal(one.view(f"u{one.itemsize}"), other.view(f"u{one.itemsize}"))
