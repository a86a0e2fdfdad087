"""`NKIObject`, the base of the classes that a kernel may use."""

from __future__ import annotations

import functools
import inspect
from abc import ABCMeta
from typing import Any

from trnlab.sim.state.features import has
from trnlab.trace.differences import TRACER


class _LenientConstructor(ABCMeta):
    """In NKI a dataclass also takes un-annotated class attributes as keywords, and an omitted field is None."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        fields = getattr(cls, "__dataclass_fields__", None)
        if fields is None:
            return super().__call__(*args, **kwargs)
        extra = {name: kwargs.pop(name) for name in list(kwargs) if name not in fields and hasattr(cls, name)}
        omitted = [name for name in _required(cls)[len(args) :] if name not in kwargs and name in fields]
        instance = super().__call__(*args, **kwargs, **dict.fromkeys(omitted))
        for name, value in extra.items():
            object.__setattr__(instance, name, value)
        return instance


@functools.lru_cache(maxsize=1024)
def _required(cls: Any) -> list[str]:
    _, *parameters = inspect.signature(cls.__init__).parameters.values()
    return [parameter.name for parameter in parameters if parameter.default is parameter.empty]


class NKIObject(metaclass=_LenientConstructor):
    """Base class for a kernel's configuration objects. It acts as a dataclass, with or without the decorator."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        cls = type(self)
        fields = list({name: None for base in reversed(cls.__mro__) for name in inspect.get_annotations(base)})
        if len(args) > len(fields):
            raise TypeError(f"{cls.__name__} has {len(fields)} fields, but {len(args)} values were given")
        vars(self).update({name: None for name in fields if not hasattr(cls, name)})
        vars(self).update(zip(fields, args, strict=False), **kwargs)
        if hasattr(self, "__post_init__"):
            self.__post_init__()

    def __eq__(self, other: object) -> bool:
        """NKI's parser compares fields, and its tracer leaves it to Python."""
        by_fields = type(other) is type(self) and self is not other and not has(TRACER)
        return vars(self) == vars(other) if by_fields else NotImplemented

    __hash__ = object.__hash__
