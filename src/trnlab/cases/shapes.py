"""The types and shapes of a case's arguments, by which the gate tells whether two runs had the same work to do."""

from __future__ import annotations

import hashlib
from typing import Any

from trnlab.cases.arrays import map_arrays

_SHOWN = 12


def describe_arrays(arguments: Any) -> str:
    """Such as `float32[128,2048] int32[128]`. It is sorted, so that passing an array by keyword changes nothing."""
    texts: list[str] = []

    def note(array: Any) -> Any:
        texts.append(f"{str(array.dtype).removeprefix('torch.')}[{','.join(map(str, array.shape))}]")
        return array

    map_arrays(note, arguments)
    texts.sort()
    rest = " ".join(texts[_SHOWN:])
    more = f" and {len(texts) - _SHOWN} more ({hashlib.sha256(rest.encode()).hexdigest()[:8]})" if rest else ""
    return " ".join(texts[:_SHOWN]) + more
