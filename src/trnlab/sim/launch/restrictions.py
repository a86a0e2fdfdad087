"""Holds the names that kernels use to the NKI release that applies.

A name that the release lacks cannot be looked up. Calls are checked too, since a module may have bound the name
under another release.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from trnlab.sim.isa.slips import passes_through
from trnlab.sim.state.context import running
from trnlab.sim.state.features import NotInRelease, has, note_deprecation, require_feature
from trnlab.sim.state.stacks import is_kernel_code
from trnlab.trace.differences import DEPRECATIONS, SPANS, lacking
from trnlab.trace.releases import Release


def restrict_module(namespace: dict[str, Any], module: str) -> None:
    """The last statement of one of NKI's modules. Names that only some releases have move behind its `__getattr__`."""
    names = [name for name in namespace if not name.startswith("_")]
    for name in names:
        if inspect.isfunction(namespace[name]):
            namespace[name] = _checked(namespace[name], f"{module}.{name}")
    hidden = {name: namespace.pop(name) for name in names if f"{module}.{name}" in SPANS}
    otherwise = namespace.get("__getattr__")

    def offered() -> list[str]:
        return [*namespace, *(name for name in hidden if has(f"{module}.{name}"))]

    def look_up(name: str) -> Any:
        if name in hidden:
            _require(f"{module}.{name}")
            return hidden[name]
        if name == "__all__":
            return [each for each in offered() if not each.startswith("_")]
        if otherwise is None:
            raise AttributeError(f"module '{module}' has no attribute '{name}'")
        return otherwise(name)

    namespace.update(__getattr__=look_up, __dir__=offered)


def restrict_class(cls: type, label: str) -> None:
    """Methods stay, since the simulator calls them too."""
    for name in [name for name in vars(cls) if not name.startswith("_")]:
        member = vars(cls)[name]
        if inspect.isfunction(member):
            setattr(cls, name, _checked(member, f"{label}.{name}"))
        elif f"{label}.{name}" in SPANS:
            setattr(cls, name, property(functools.partial(_attribute, member, f"{label}.{name}")))


def _require(entry: str) -> None:
    if not has(entry):
        raise NotInRelease(entry)


def _attribute(member: Any, entry: str, instance: object) -> Any:
    _require(entry)
    return member.__get__(instance) if isinstance(member, property) else member


def _checked(function: Callable[..., Any], label: str) -> Callable[..., Any]:
    """The function itself, if it is the same in every release."""
    keywords = {entry[len(label) + 1 : -2]: entry for entry in SPANS if entry.startswith(f"{label}(")}
    if not keywords and label not in SPANS and label not in DEPRECATIONS:
        return function
    parameters = list(inspect.signature(function).parameters)

    @functools.cache
    def is_restricted(release: Release, has_parser: bool) -> bool:
        is_deprecated = label in DEPRECATIONS and release >= DEPRECATIONS[label][0]
        return is_deprecated or not lacking(release, has_parser).isdisjoint((label, *keywords.values()))

    def call(*args: Any, **kwargs: Any) -> Any:
        core = running.get()
        release = core and core.machine.release
        if (
            core
            and release
            and is_restricted(release, core.machine.has_parser)
            and is_kernel_code(sys._getframe(1).f_code)
        ):
            require_feature(label)
            for name in keywords and keywords.keys() & {*parameters[: len(args)], *kwargs}:
                require_feature(keywords[name])
            if label in DEPRECATIONS:
                note_deprecation(label)
        return function(*args, **kwargs)

    passes_through.add(call.__code__)
    return functools.wraps(function)(call)
