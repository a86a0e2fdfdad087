"""The `sweep` decorator: a function and a grid of parameters make a list of cases."""

from __future__ import annotations

import hashlib
import inspect
import itertools
import math
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy the name "bfloat16")
import numpy as np
from pydantic import JsonValue

from trnlab.cases.case import Case
from trnlab.cases.labels import as_json, label

MAX_CASES = 100_000
"""Of one suite, and of all that one command runs."""
_REGISTRY = "__trnlab_sweeps__"


@dataclass(frozen=True)
class _FullOnly:
    value: Any


def full(value: Any) -> Any:
    """Mark a parameter's value, or a whole row, as run only with `--full`."""
    return _FullOnly(value)


@dataclass(frozen=True)
class Row:
    """One case of a sweep."""

    values: dict[str, Any]
    strategies: dict[str, Any]
    """The parameters that Hypothesis draws. They are no part of the id."""
    suffix: str
    """`[name=value,...]`, or nothing if there is no fixed parameter."""
    params: dict[str, JsonValue]
    full_only: bool


class Sweep:
    """A sweep function with its rows. Calling it calls the function."""

    def __init__(self, function: Callable[..., Case]) -> None:
        self.function = function
        self.name = self.__name__ = function.__name__  # pytest marks only what has a __name__
        self.rows: list[Row] = []
        self._parameters = inspect.signature(function).parameters

    def __call__(self, *args: Any, **kwargs: Any) -> Case:
        return self.function(*args, **kwargs)

    def add(self, rows: list[Row]) -> None:
        if not rows:
            raise ValueError(f"sweep {self.name} has no cases: one of its parameters has no values")
        for names in {(*row.values, *row.strategies) for row in rows}:
            try:
                inspect.signature(self.function).bind(**self._arguments(None, dict.fromkeys(names)))
            except TypeError as error:
                raise TypeError(f"the parameters of sweep {self.name} do not fit its function: {error}") from None
        self.rows[:0] = rows  # decorators apply from the bottom up

    def build(self, case_id: str, seed: int, values: Mapping[str, Any]) -> Case:
        """Call the function with a generator that depends on the seed and the id alone."""
        _seed_global_generators(own_seed := case_seed(case_id, seed))
        case = self.function(**self._arguments(np.random.default_rng(own_seed), values))
        if not isinstance(case, Case):
            raise TypeError(f"sweep {self.name} must return a trnlab.Case, not {type(case).__name__}")
        return case

    def _arguments(self, rng: np.random.Generator | None, values: Mapping[str, Any]) -> dict[str, Any]:
        """The generator goes to the parameter `rng`, or else to a first parameter that the row leaves open."""
        name = "rng" if "rng" in self._parameters else next(iter(self._parameters), None)
        return {name: rng, **values} if name else dict(values)


def sweep(*rows: Any, **grid: Any) -> Callable[..., Any]:
    """Turn a function `(rng, **parameters) -> Case` into one case per combination of parameters.

    Each keyword gives a parameter's values, or a Hypothesis strategy to draw them from. Each positional argument is a
    dict of values that belong together; these rows are crossed with the keywords. Decorators can be stacked.
    """
    registry = sys._getframe(1).f_globals.setdefault(_REGISTRY, [])

    def decorate(function: Callable[..., Case] | Sweep) -> Sweep:
        if not isinstance(function, Sweep):
            function = Sweep(function)
            registry.append(function)
        room = MAX_CASES - sum(len(each.rows) for each in {function, *registry})
        function.add(list(_expand(function.name, rows, grid, room)))
        return function

    if len(rows) == 1 and inspect.isfunction(rows[0]):  # written without parentheses
        function, rows = rows[0], ()
        return decorate(function)
    return decorate


def sweeps_of(module: ModuleType) -> list[Sweep]:
    """The sweeps that a module makes, even under a name that is used again, then those it has from elsewhere."""
    named = [value for value in vars(module).values() if isinstance(value, Sweep)]
    return list(dict.fromkeys([*vars(module).get(_REGISTRY, []), *named]))


def case_seed(case_id: str, seed: int) -> int:
    return int.from_bytes(hashlib.sha256(f"{seed}:{case_id}".encode()).digest()[:16])


def is_hypothesis_control(error: BaseException) -> bool:
    """Such as what `assume(False)` raises in a sweep function. It must reach Hypothesis."""
    return type(error).__module__.startswith("hypothesis.")


def _seed_global_generators(seed: int) -> None:
    """Inputs from `np.random.rand` or `torch.randn` must repeat too, whatever the worker ran before."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed % 2**64)


def _expand(sweep_name: str, rows: tuple[Any, ...], grid: dict[str, Any], room: int) -> Iterator[Row]:
    values = {name: _values(given) for name, given in grid.items()}
    count = math.prod(map(_length, values.values())) * (len(rows) or 1)
    if count > room:
        cut = any(isinstance(each, list) and len(each) > MAX_CASES for each in values.values())
        beside = f" beside {MAX_CASES - room:,} others" if room < MAX_CASES else ""
        raise ValueError(
            f"sweep {sweep_name} has {'at least ' * cut}{count:,} cases{beside}, and a suite may have {MAX_CASES:,}: "
            "list fewer values, or draw them from a Hypothesis strategy"
        )
    if not count:
        return
    axes = [[_cells(row, index) for index, row in enumerate(rows)]] if rows else []
    axes += [[[(name, value, index)] for index, value in enumerate(each)] for name, each in values.items()]
    for combination in itertools.product(*axes):
        yield _row(list(itertools.chain.from_iterable(combination)))


def _cells(row: Any, index: int) -> list[tuple[str, Any, int]]:
    if isinstance(row, _FullOnly):
        return [(name, full(_unwrap(value)), index) for name, value, _ in _cells(row.value, index)]
    if not isinstance(row, Mapping):
        raise TypeError(f"a sweep's row must be a dict of parameters, not {type(row).__name__}")
    return [(name, value, index) for name, value in row.items()]


def _values(given: Any) -> Sequence[Any]:
    """An iterator may have no end, so it is read only until it is known to be too long."""
    if isinstance(given, range):
        return given
    if isinstance(given, set | frozenset):
        return sorted(given, key=lambda value: label(value, ""))
    single = isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable)
    return [given] if single else list(itertools.islice(given, MAX_CASES + 1))


def _length(values: Sequence[Any]) -> int:
    if isinstance(values, range) and values:  # `len` overflows
        return values.index(values[-1]) + 1
    return len(values)


def _row(cells: list[tuple[str, Any, int]]) -> Row:
    names = [name for name, _, _ in cells]
    if len(set(names)) < len(names):
        raise TypeError(f"a sweep gives {max(names, key=names.count)} both in a row and as a keyword")
    plain = [(name, _unwrap(value), f"#{index}") for name, value, index in cells]
    fixed = [cell for cell in plain if not _is_strategy(cell[1])]
    text = ",".join(f"{name}={label(value, position)}" for name, value, position in fixed)
    return Row(
        values={name: value for name, value, _ in fixed},
        strategies={name: value for name, value, _ in plain if _is_strategy(value)},
        suffix=f"[{text}]" if text else "",
        params={name: as_json(value, position) for name, value, position in fixed},
        full_only=any(isinstance(value, _FullOnly) for _, value, _ in cells),
    )


def _unwrap(value: Any) -> Any:
    return value.value if isinstance(value, _FullOnly) else value


def _is_strategy(value: Any) -> bool:
    strategies = sys.modules.get("hypothesis.strategies")  # a suite that has one has imported it
    return strategies is not None and isinstance(value, strategies.SearchStrategy)
