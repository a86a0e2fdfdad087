"""The description of one check, as a sweep function returns it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Case:
    """A kernel, its inputs, and how to tell whether its output is right."""

    kernel: Callable[..., Any]
    """A jitted kernel, or any callable that launches some."""
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    reference: Callable[..., Any] | None = None
    """Called with `args` and `kwargs`; returns the expected output, or a tuple of them."""
    atol: float = 0.0
    rtol: float = 0.0
    check: Callable[..., Any] | None = None
    """Called with the output, then `args` and `kwargs`. It fails by raising `AssertionError` or returning `False`,
    and may return a mapping of further metrics."""
    torch_reference: Callable[..., Any] | None = None
    """The framework's way to compute the result, called with the arguments as torch tensors."""
    warmup: int = 50
    iterations: int = 100
    budget_us: float | None = None
    min_launches: Mapping[str, int] = field(default_factory=dict)
    """How often each kernel, by name, must be launched at least, so that a silent fallback fails."""
