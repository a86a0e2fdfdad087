"""What the two names of a comparison stand for."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from trnlab import vcs
from trnlab.cases.errors import UsageError
from trnlab.cases.result import Result
from trnlab.gate.pairing import function_of
from trnlab.tracking import Store

WORKING_TREE = "."
_PREFIXES = ("run", "commit")


class Named(NamedTuple):
    """Something that has results, or that can be run."""

    kind: Literal["run", "commit", "working tree"]
    text: str
    commit: str = ""


def find_sweep(text: str, store: Store) -> Named | None:
    """A stored run, a commit, or the working tree. `run:` or `commit:` before a name says which is meant."""
    if text == WORKING_TREE:
        return Named("working tree", text)
    prefix, _, rest = text.partition(":")
    kind, name = (prefix, rest) if prefix in _PREFIXES else ("", text)
    commit = vcs.resolve(Path.cwd(), name) if name and kind != "run" else None
    is_run = kind != "commit" and store.has_run(name)
    if commit and is_run:
        raise UsageError(f"{name} names both a run and a commit: write run:{name} or commit:{name}")
    if kind and not (commit or is_run):
        raise UsageError(unknown_sweep(name, store, kind))
    return Named("commit", name, commit) if commit else Named("run", name) if is_run else None


def unknown_sweep(name: str, store: Store, kind: str = "") -> str:
    run, commit = f"a run in {store.label}", "a commit of this checkout"
    what = {"run": f"not {run}", "commit": f"not {commit}", "": f"neither {run} nor {commit}"}[kind]
    hint = "; the clone is shallow, so fetch more of its history" if vcs.is_shallow(Path.cwd()) else ""
    return f"{name!r} is {what}{hint}" + (f"; a sweep's number is written '#{name}'" if name.isdecimal() else "")


def _parameters(result: Result) -> list[str]:
    return [f"{name}={value}" for name, value in result.params.items()]


_NAMES: tuple[Callable[[Result], Sequence[str]], ...] = (
    lambda result: (result.case, result.case.partition("/")[2]),
    lambda result: (function_of(result), function_of(result).partition("/")[2]),
    lambda result: result.kernels,
    _parameters,
    lambda result: [result.suite],
)
"""What a kernel's cases may be called by. The first kind that has the name counts."""


def cases_of(name: str, results: Sequence[Result]) -> list[Result]:
    for position, names in enumerate(_NAMES):
        if found := [result for result in results if name in names(result)]:
            if position < 2 and len(functions := sorted({function_of(result) for result in found})) > 1:
                raise UsageError(f"{name} is in more than one suite: write one of {', '.join(functions)}")
            return found
    return []


def two_kernels(a: str, b: str, results: Sequence[Result], where: str) -> tuple[list[Result], list[Result]]:
    """A case that has both names, as one that launches both kernels does, belongs to neither side."""
    sides = cases_of(a, results), cases_of(b, results)
    for name, side in zip((a, b), sides, strict=True):
        if not side:
            raise UsageError(f"{name!r} is {no_kernel(name, results, where)}")
    both = set.intersection(*({id(result) for result in side} for side in sides))
    first, second = ([result for result in side if id(result) not in both] for side in sides)
    if not (first and second):
        inner, outer = (b, a) if first else (a, b)
        raise UsageError(f"every case of {inner} in {where} is also one of {outer}, so they cannot be told apart")
    return first, second


def no_kernel(name: str, results: Sequence[Result], where: str) -> str:
    known = sorted({each for result in results for names in _NAMES[1:] for each in names(result)})
    functions = sorted({function_of(result) for result in results})
    close = difflib.get_close_matches(name, known, n=1, cutoff=0.7)
    hint = (
        f"did you mean {close[0]}?" if close else f"it has {', '.join(functions[:8])}{', ...' * (len(functions) > 8)}"
    )
    return f"no kernel, sweep function, parameter or case of {where}; {hint}"
