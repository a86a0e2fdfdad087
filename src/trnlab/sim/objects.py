"""`NKIObject`, the base of the classes that a kernel may use."""

from __future__ import annotations

import functools
import inspect
from abc import ABCMeta
from typing import Any

_UNSET = object()


class _LenientConstructor(ABCMeta):
    """In NKI a dataclass also takes un-annotated class attributes as keywords, and leaves omitted fields unset."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        fields = getattr(cls, "__dataclass_fields__", None)
        if fields is None:
            return super().__call__(*args, **kwargs)
        extra = {name: kwargs.pop(name) for name in list(kwargs) if name not in fields and hasattr(cls, name)}
        omitted = [name for name in _required(cls)[len(args) :] if name not in kwargs and name in fields]
        instance = super().__call__(*args, **kwargs, **dict.fromkeys(omitted, _UNSET))
        for name, value in extra.items():
            object.__setattr__(instance, name, value)
        for name in omitted:
            if getattr(instance, name, None) is _UNSET:
                object.__delattr__(instance, name)
        return instance


@functools.lru_cache(maxsize=1024)
def _required(cls: Any) -> list[str]:
    _, *parameters = inspect.signature(cls.__init__).parameters.values()
    return [parameter.name for parameter in parameters if parameter.default is parameter.empty]


class NKIObject(metaclass=_LenientConstructor):
    """Base class for a kernel's configuration objects."""

    def __init__(self, **kwargs: Any) -> None:
        vars(self).update(kwargs)
