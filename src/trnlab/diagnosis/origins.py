"""Where a NaN or an infinity was first made. Only the values that led to it are followed, so a mask's are not."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from trnlab.cases.diagnosis import Origin
from trnlab.diagnosis import host
from trnlab.diagnosis.operands import sources
from trnlab.diagnosis.recording import Elements, Read, Recording, Returned, Store
from trnlab.diagnosis.steps import is_copy, negates, selects
from trnlab.trace.dtypes import FLOATS
from trnlab.trace.record import Instruction

Test = Callable[[np.ndarray], np.ndarray]


class Lead(NamedTuple):
    """One element that is not finite."""

    store: Store
    element: int
    value: float
    sure: bool


def origins_of(recording: Recording, lead: Lead) -> list[Origin]:
    """That of the element, and if a NaN was made from infinities, theirs."""
    while earlier := _came_from(recording, lead):
        lead = earlier
    infinities = _among_operands(recording, lead, np.isinf) if math.isnan(lead.value) and lead.store.step else []
    found = [_origin(recording, lead, bool(infinities))]
    for infinity in infinities[:2]:
        (origin,) = origins_of(recording, infinity)
        found += [origin] * all(_call(origin) != _call(other) for other in found[1:])
    return found


def lead_in(found: Sequence[Elements], value: float, sure: bool = True) -> Lead | None:
    """The earliest of these elements with this value."""
    return _earliest(found, _like(value), sure)


def guess_among(recording: Recording, results: Sequence[Returned], value: float) -> Lead | None:
    """Where the host has computed with results: the latest that holds this value too."""
    for result in reversed(results):
        if result.access.dtype in FLOATS and (indices := np.flatnonzero(_like(value)(result.values))).size:
            found, _ = recording.writers(Read(result.run, None, result.access, indices[:1], result.time))
            return lead_in(found, value, sure=False)
    return None


def _call(origin: Origin) -> object:
    return origin.made_by.stack if origin.made_by else origin.how


def _constants(step: Instruction) -> list[float]:
    return [each for each in step.form.arguments.values() if isinstance(each, float) and not math.isfinite(each)]


def _like(value: float) -> Test:
    return np.isnan if math.isnan(value) else lambda values: values == value


def _earliest(found: Sequence[Elements], test: Test, sure: bool) -> Lead | None:
    for store, indices in sorted(found, key=lambda each: each.store.time):
        if not store.is_finite and store.values is not None and (hits := indices[test(store.values[indices])]).size:
            return Lead(store, int(hits[0]), float(store.values[hits[0]]), sure)
    return None


def _came_from(recording: Recording, lead: Lead) -> Lead | None:
    """The element that handed the value on, if it was not made here."""
    store, element = lead.store, np.array([lead.element])
    if store.step is None:
        if match := host.find_argument(recording, store):
            return lead_in(recording.writers(match.read(element))[0], lead.value, lead.sure)
        return guess_among(recording, host.earlier_results(recording, store), lead.value)
    if store.overflowed is not None and store.overflowed[lead.element]:
        return None
    leads = _among_operands(recording, lead, _like(-lead.value if negates(store.step, store.access) else lead.value))
    if not leads and math.isinf(lead.value) and not (selects(store.step) or _constants(store.step)):
        leads = _among_operands(recording, lead, np.isinf)  # its sign may have changed
    return leads[0] if leads else None


def _among_operands(recording: Recording, lead: Lead, test: Test) -> list[Lead]:
    """One for each operand that has any, the certain ones first."""
    operands = [each for each in sources(recording, lead.store, np.array([lead.element])) if not each.steers]
    leads = (_earliest(each.elements, test, lead.sure and each.sure and each.whole) for each in operands)
    return sorted(filter(None, leads), key=lambda each: (not each.sure, each.store.time))


def _origin(recording: Recording, lead: Lead, from_infinity: bool) -> Origin:
    store, step = lead.store, lead.store.step
    value = str(lead.value).replace("nan", "NaN")
    if step is None:
        launch = f" of launch {store.run.number} ({store.run.trace.name})" * (recording.launches > 1)
        how = f"came in through the argument '{store.access.allocation.name}'{launch}"
        return Origin(value=value, how=how, sure=lead.sure)
    operands = list(sources(recording, store, np.array([lead.element])))
    are_known = all(
        each.whole and all(source.is_finite or source.values is not None for source, _ in each.elements)
        for each in operands
    )
    if store.overflowed is not None and store.overflowed[lead.element]:
        how, are_known = f"its result is too large for {store.access.dtype}", True
    elif not are_known:
        how = "not all of its operands' values are known"
    elif from_infinity:
        how = "an operand is infinite"
    elif constants := _constants(step):
        how = f"it is given the constant {constants[0]}"
    elif is_copy(step) or selects(step) or not step.reads:
        how = f"the value is too large for {store.access.dtype}"
    else:
        how = "its operands are finite" + f", and its function is {step.form.mode}" * step.op.startswith("activat")
    return Origin(value=value, made_by=recording.execution(store), how=how, sure=lead.sure and are_known)
