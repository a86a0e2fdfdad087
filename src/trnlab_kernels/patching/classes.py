"""How a module's `forward` is replaced: it takes a subclass of its own class.

A function stored on the module would be bound to it, so a shallow copy would run the original's submodules.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from torch import nn


def replace_forward(module: nn.Module, forward: Callable[..., Any], settings: Any) -> None:
    """`forward` finds `settings` in the module's `_fused`."""
    module.__class__ = _subclass(stock_class(module), forward)
    vars(module)["_fused"] = settings


def restore_forward(module: nn.Module) -> None:
    module.__class__ = stock_class(module)
    del vars(module)["_fused"]


def is_patched(module: nn.Module) -> bool:
    """Also true if other code has since given it a subclass of the patched class."""
    return hasattr(type(module), "_patched_class")


def stock_class(module: nn.Module) -> Any:
    """The module's class, or the one that it had before it was patched."""
    kind: Any = type(module)
    is_own = getattr(kind, "_patched_class", False) is kind
    return kind._stock_class if is_own else kind


@cache
def _subclass(stock: Any, forward: Callable[..., Any]) -> Any:
    def build_stock(self: Any, *args: Any, **kwargs: Any) -> None:
        """A module that is built afresh, by `type(layer)(config)`, has not been patched."""
        self.__class__ = stock
        stock.__init__(self, *args, **kwargs)

    def reduce(self: Any, _: int) -> tuple[Any, ...]:
        """Pickle cannot import this class by its name."""
        return _blank, (stock, forward), self.__getstate__()

    members = {"forward": forward, "__init__": build_stock, "__reduce_ex__": reduce, "_stock_class": stock}
    kind: Any = type(stock.__name__, (stock,), members)
    kind._patched_class = kind
    return kind


def _blank(stock: Any, forward: Callable[..., Any]) -> nn.Module:
    return object.__new__(_subclass(stock, forward))
