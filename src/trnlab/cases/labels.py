"""Parameter values as text and as JSON, the same in every process."""

from __future__ import annotations

import math
import re
import reprlib
from collections.abc import Mapping, Sequence
from enum import Enum
from pathlib import PurePath

import numpy as np
from pydantic import JsonValue


def label(value: object, fallback: str) -> str:
    """The value as it appears in a case id; `fallback` stands for a value with no stable text."""
    match value:
        case Enum():
            return value.name
        case str() | PurePath():
            return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(value))
        case None | int() | float() | np.generic() | np.dtype():
            return str(value)
        case tuple() | list():
            return f"({','.join(label(item, fallback) for item in value)})"
        case set() | frozenset():
            return f"{{{','.join(sorted(label(item, fallback) for item in value))}}}"
        case Mapping():
            pairs = (f"{label(key, fallback)}:{label(item, fallback)}" for key, item in value.items())
            return f"{{{','.join(pairs)}}}"
    text = str(getattr(value, "__name__", None) or repr(value))
    unstable = " at 0x" in text or "\n" in text or text == "<lambda>" or isinstance(value, np.ndarray)
    return fallback if unstable else label(text, fallback)


def matches(case: str, keywords: Sequence[str]) -> bool:
    """Whether `-k` chooses the id. With no keyword, it does."""
    return not keywords or any(keyword in f"{case}$" for keyword in keywords)


def describe_example(drawn: Mapping[str, object]) -> str:
    """What Hypothesis drew, short enough for a message."""
    short = reprlib.Repr()
    short.maxlist = short.maxtuple = 32
    short.maxother = short.maxstring = 200
    text = ", ".join(f"{name}={short.repr(value)}" for name, value in sorted(drawn.items()))
    return re.sub(r"\n *", " ", text)  # an array's rows


def as_json(value: object, fallback: str) -> JsonValue:
    """The value as it appears in a result's `params`: numbers and lists stay what they are."""
    match value:
        case Enum():
            return value.name
        case np.integer() | np.floating() | np.bool_():
            return as_json(value.item(), fallback)
        case None | int():
            return value
        case float() if math.isfinite(value):
            return value
        case tuple() | list():
            return [as_json(item, fallback) for item in value]
    return label(value, fallback)
