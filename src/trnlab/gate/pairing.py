"""Which results of two sweeps, or of two kernels, are held against each other."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from trnlab.cases.result import Result
from trnlab.gate.renames import contradict

Key = Callable[[Result], Hashable]


class Pairing(NamedTuple):
    pairs: list[tuple[Result, Result]]
    only_a: list[Result]
    only_b: list[Result]


def function_of(result: Result) -> str:
    """The case's id without its parameters."""
    return result.case.partition("[")[0]


def pair_sweeps(a: Sequence[Result], b: Sequence[Result]) -> Pairing:
    """By id. A case under a new id is known by its former one, or by giving the same kernels the same arguments."""
    pairs, only_a, only_b = _pair(a, b, [lambda result: (result.key, result.machine), lambda result: result.key])
    known = {result.case for result in a} & {result.case for result in b}
    olds: defaultdict[Hashable, list[Result]] = defaultdict(list)
    for old in only_a:
        for mark in _marks(old) if old.case not in known else ():
            olds[mark].append(old)
    links = {
        (id(old), id(new)): (old, new)
        for new in only_b
        for mark in (_marks(new) if new.case not in known else ())
        for old in olds[mark]
        if old.case in new.formerly or new.case in old.formerly or not contradict(old.params, new.params)
    }
    ends = Counter(end for link in links for end in link)
    renamed = [pair for link, pair in links.items() if all(ends[end] == 1 for end in link)]
    return Pairing(pairs + renamed, _unpaired(only_a, renamed), _unpaired(only_b, renamed))


def _marks(result: Result) -> list[Hashable]:
    """What a case may have in common with itself under another id."""
    work = [(result.inputs, *result.kernels)] if result.inputs and result.kernels else []
    return [(result.lnc, mark) for mark in (result.case, *result.formerly, *work)]


def pair_kernels(a: Sequence[Result], b: Sequence[Result]) -> Pairing:
    """Cases of the same task. A parameter that tells the sides apart, such as a variant's name, is no part of it."""
    common = sorted(set.intersection(*(set(result.params) for result in (*a, *b))))
    shared = [name for name in common if {_values(r, [name]) for r in a} & {_values(r, [name]) for r in b}]
    keys: list[Key] = [
        lambda result: (result.lnc, result.inputs, _values(result, shared), function_of(result)),
        lambda result: (result.lnc, result.inputs, _values(result, shared)),
    ]
    if shared:  # the kernels may take their arguments in other layouts
        keys.append(lambda result: (result.lnc, _values(result, shared)))
    if all(len({result.case for result in side}) == 1 for side in (a, b)):
        keys.append(lambda result: result.lnc)
    return _pair(a, b, keys, fans_out=True)


def _values(result: Result, names: Iterable[str]) -> str:
    return json.dumps([result.params[name] for name in names], sort_keys=True)


def _pair(a: Sequence[Result], b: Sequence[Result], keys: Iterable[Key], fans_out: bool = False) -> Pairing:
    """Each key pairs what those before it have left. With `fans_out`, one result may be held against several."""
    pairs: list[tuple[Result, Result]] = []
    for key in keys:
        groups: defaultdict[Hashable, tuple[list[Result], list[Result]]] = defaultdict(lambda: ([], []))
        for position, side in enumerate((a, b)):
            for result in _unpaired(side, pairs):
                groups[key(result)][position].append(result)
        for olds, news in groups.values():
            if (min if fans_out else max)(len(olds), len(news)) == 1:
                pairs += ((old, new) for old in olds for new in news)
    return Pairing(pairs, _unpaired(a, pairs), _unpaired(b, pairs))


def _unpaired(results: Sequence[Result], pairs: Iterable[tuple[Result, Result]]) -> list[Result]:
    taken = {id(result) for pair in pairs for result in pair}
    return [result for result in results if id(result) not in taken]
