"""`NKIObject`, the base of the classes that a kernel may use."""

from __future__ import annotations

from abc import ABCMeta
from typing import Any


class _AcceptsClassAttributes(ABCMeta):
    """In NKI a dataclass also takes its un-annotated class attributes as keywords, which Python would refuse."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        fields = getattr(cls, "__dataclass_fields__", None)
        extra = [] if fields is None else [name for name in kwargs if name not in fields and hasattr(cls, name)]
        values = {name: kwargs.pop(name) for name in extra}
        instance = super().__call__(*args, **kwargs)
        for name, value in values.items():
            object.__setattr__(instance, name, value)
        return instance


class NKIObject(metaclass=_AcceptsClassAttributes):
    """Base class for a kernel's configuration objects."""

    def __init__(self, **kwargs: Any) -> None:
        vars(self).update(kwargs)
