"""The description of one check, as a sweep function returns it."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trnlab.sim.launch.by_rank import count_ranks
from trnlab.sim.launch.placeholders import has_placeholder
from trnlab.trace import Site


def _construction_site() -> Site:
    frame = sys._getframe(2)  # past this function and the generated __init__
    return Site(frame.f_code.co_filename, frame.f_lineno)


@dataclass(frozen=True, kw_only=True)
class Case:
    """A kernel, its inputs, and how to tell whether its output is right."""

    kernel: Callable[..., Any]
    """A jitted kernel, or any callable that launches some."""
    args: tuple[Any, ...] = ()
    """If one is `ByRank`, here or in `kwargs`, the kernel runs on several ranks, and the reference answers for each."""
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    space: Mapping[str, Iterable[Any]] | None = None
    """For `trnlab tune` alone: keyword arguments of the kernel, each with the values to try."""
    reference: Callable[..., Any] | None = None
    """Called with `args` and those `kwargs` that it names; returns the expected output, or a tuple of them."""
    atol: Any = 0.0
    """A number, an array with one for each element, or a tuple or dict with one of those for each output."""
    rtol: Any = 0.0
    check: Callable[..., Any] | None = None
    """Called with the output, then with the inputs if it takes them. It fails by raising `AssertionError` or returning
    `False`, and may return a mapping of further metrics, whose entry `failures` lists what is wrong."""
    mutates: Sequence[str | int] = ()
    """The arguments, by name or position, that the kernel is meant to change although it does not return them."""
    allow_weak_gate: bool = False
    """Says that the case is meant to pass although it compares no element, or would accept an output of zeros."""
    output_dtype: Any = None
    """The output's dtype, or a tuple of them. By default it follows from the reference and the inputs."""
    torch_reference: Callable[..., Any] | None = None
    """The framework's way to compute the result, called with the arguments as torch tensors."""
    warmup: int = 50
    iterations: int = 100
    budget_us: float | None = None
    min_launches: Mapping[str, int] = field(default_factory=dict)
    """How often each kernel, by name, must be launched at least, so that a silent fallback fails."""
    site: Site = field(default_factory=_construction_site, repr=False, compare=False)
    """Where the case is written, for findings about the case itself."""

    def __post_init__(self) -> None:
        if not callable(self.kernel):
            raise TypeError(f"kernel must be callable, not {type(self.kernel).__name__}")
        if not isinstance(self.args, tuple | list):
            raise TypeError(f"args must be a tuple, not {type(self.args).__name__}: write args=(x,)")
        if self.reference is None and self.check is None and self.has_values:
            raise TypeError("a case needs a reference or a check")
        for name in ("reference", "check", "torch_reference"):
            if (value := getattr(self, name)) is not None and not callable(value):
                raise TypeError(f"{name} must be callable, not {type(value).__name__}")
        for name in ("atol", "rtol"):
            _require_tolerance(name, getattr(self, name))
        for name, least in (("warmup", 0), ("iterations", 1)):
            _require_at_least(name, getattr(self, name), least)
        if self.budget_us is not None:
            _require_at_least("budget_us", self.budget_us, 0)
        if not isinstance(self.kwargs, Mapping):
            raise TypeError(f"kwargs must be a dict, not {type(self.kwargs).__name__}")
        if not isinstance(self.min_launches, Mapping) or not all(isinstance(name, str) for name in self.min_launches):
            raise TypeError("min_launches must be a dict from kernels' names to counts, such as {'attn_block': 12}")
        if count_ranks(self.args, self.kwargs) and self.torch_reference is not None:
            raise TypeError("a case with ByRank arguments cannot have a torch_reference, which runs on one device")
        self._check_mutates()

    @property
    def has_values(self) -> bool:
        """False if an argument is a placeholder. The case can then be estimated, but neither checked nor measured."""
        return not has_placeholder((self.args, self.kwargs))

    def name_of(self, argument: int | str) -> int | str:
        """The kernel's name for the argument at this position, if it has one."""
        if isinstance(argument, str):
            return argument
        try:
            parameters = inspect.signature(self.kernel).parameters.values()
        except (TypeError, ValueError):  # some built-ins have no signature
            return argument
        names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
        return names[argument] if argument < len(names) else argument

    def may_mutate(self, argument: int | str) -> bool:
        return argument in self.mutates or self.name_of(argument) in self.mutates

    def _check_mutates(self) -> None:
        if isinstance(self.mutates, str):
            object.__setattr__(self, "mutates", (self.mutates,))
        if not isinstance(self.mutates, tuple | list | set | frozenset):
            raise TypeError(f"mutates must be a tuple of arguments' names or positions, not {self.mutates!r}")
        positions = range(len(self.args))
        for given in self.mutates:
            if given not in positions and given not in (names := [*map(self.name_of, positions), *self.kwargs]):
                raise ValueError(f"mutates names {given!r}, but the case's arguments are {names}")


def _require_tolerance(name: str, value: Any) -> None:
    if isinstance(value, Mapping | tuple | list):
        for each in value.values() if isinstance(value, Mapping) else value:
            _require_tolerance(name, each)
    else:
        _require_at_least(name, value, 0)


def _require_at_least(name: str, value: Any, least: int) -> None:
    try:
        enough = np.asarray(value >= least).all()
    except TypeError:
        raise TypeError(f"{name} must be a number, not {value!r}") from None
    if not enough:
        raise ValueError(f"{name} must be at least {least}, not {value}")
