"""A call with any framework's arrays: they reach the launch as NumPy arrays, and its results go back in kind."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from trnlab.sim.launch.execution import Launch
from trnlab.sim.launch.host import for_jax, is_array, is_jax, is_torch, to_numpy, to_torch
from trnlab.sim.launch.nested import leaves, map_leaves

Serve = Callable[[tuple[Any, ...], dict[str, Any], bool], Any]
"""Launches the kernel on NumPy arrays. Its last argument says whether a framework gets the results."""
Outline = Callable[[tuple[Any, ...], dict[str, Any]], Launch]


def call(serve: Serve, outline: Outline, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    given = list(leaves((args, kwargs)))
    if any(is_jax(leaf) and isinstance(leaf, sys.modules["jax"].core.Tracer) for leaf in given):
        return _call_in_jax_graph(serve, outline, (args, kwargs))
    back = to_torch if any(map(is_torch, given)) else _to_jax if any(map(is_jax, given)) else None
    outputs = serve(*_on_host((args, kwargs)), back is not None)
    return outputs if back is None else map_leaves(lambda leaf: back(leaf) if is_numpy(leaf) else leaf, outputs)


def is_numpy(value: object) -> bool:
    return isinstance(value, np.ndarray)


def replaced(value: Any, is_chosen: Callable[[Any], bool], new: Iterable[Any]) -> Any:
    """`value` with the chosen leaves replaced, in order."""
    remaining = iter(new)
    return map_leaves(lambda leaf: next(remaining) if is_chosen(leaf) else leaf, value)


def chosen(value: Any, is_chosen: Callable[[Any], bool]) -> list[Any]:
    """The leaves that `replaced` would replace: those of an object that is met twice come once."""
    found: list[Any] = []
    map_leaves(lambda leaf: found.append(leaf) if is_chosen(leaf) else None, value)
    return found


def _on_host(arguments: tuple[Any, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    args, kwargs = map_leaves(lambda leaf: to_numpy(leaf) if is_array(leaf) else leaf, arguments)
    return args, kwargs


def _to_jax(array: np.ndarray) -> Any:
    return sys.modules["jax"].numpy.asarray(for_jax(array))


def _call_in_jax_graph(serve: Serve, outline: Outline, arguments: tuple[Any, Any]) -> Any:
    """Under `jax.jit`, `vmap` or `scan` the launch is a callback, which runs each time that the graph does."""
    jax, arrays = sys.modules["jax"], chosen(arguments, is_jax)
    blank = replaced(arguments, is_jax, (np.zeros(array.shape, array.dtype) for array in arrays))
    outputs = outline(*blank).outputs

    def launch(*values: Any) -> list[np.ndarray]:
        given = _on_host(replaced(template, lambda leaf: leaf is place, values))
        return [for_jax(result) for result in chosen(serve(*given, True), is_numpy)]

    place = object()
    template = replaced(arguments, is_jax, [place] * len(arrays))  # the graph outlives the tracers
    forms = [jax.ShapeDtypeStruct(each.shape, for_jax(each).dtype) for each in chosen(outputs, is_numpy)]
    return replaced(outputs, is_numpy, jax.pure_callback(launch, forms, *arrays, vmap_method="sequential"))
