"""Views that were asked for before. A question starts with its tensor's place, so it serves other tiles too."""

from __future__ import annotations

from typing import Any

from trnlab.sim.tensor.places import NOWHERE, Place, settle

_MOST_KNOWN = 8192
_known: dict[tuple[Any, ...], Place] = {}


def known_view(tensor: Any, asked: tuple[Any, ...]) -> Any:
    """None if the question is new."""
    if (place := _known.get(asked)) is None:
        return None
    if tensor.parts is None:
        tensor.parts = {}
    elif (view := tensor.parts.get(place)) is not None:
        return view
    view = tensor.parts[place] = tensor.at(tensor.memory, tensor.dtype, place)
    view.clamped_at = tensor.clamped_at
    return view


def remember_view(tensor: Any, asked: tuple[Any, ...], view: Any) -> Any:
    """`view` is the answer, and is returned. It is not kept if making it gave a warning."""
    is_plain = asked[0] is not NOWHERE and view is not tensor and view.clamped_at is None
    if is_plain and (place := settle(view)) is not NOWHERE:
        if len(_known) >= _MOST_KNOWN:
            _known.clear()
        _known[asked] = place
    return view
