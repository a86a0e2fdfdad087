"""A failed result, with what is known of where its wrong numbers came from."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from trnlab.cases.arrays import digest, flatten, is_float
from trnlab.cases.case import Case
from trnlab.cases.diagnosis import Diagnosis
from trnlab.cases.result import Result
from trnlab.diagnosis import host
from trnlab.diagnosis.chain import chain_of, last_cast
from trnlab.diagnosis.clock import Clock, OutOfTime
from trnlab.diagnosis.integers import integer_rounding
from trnlab.diagnosis.origins import guess_among, lead_in, origins_of
from trnlab.diagnosis.patterns import patterns_of
from trnlab.diagnosis.recording import Elements, Recording
from trnlab.diagnosis.rounding import Trials
from trnlab.diagnosis.wrong import WrongOutput, wrong_outputs
from trnlab.sim.state.observer import Observer, observing

_MOST_OUTPUTS = 3


def diagnose(result: Result, case: Case, run: Callable[[], Any], seconds: float) -> Result:
    """`run` gives the case's output again, or None if a launch breaks a rule."""
    clock = Clock(seconds)
    recording = Recording(clock)
    try:
        with observing(recording):
            output = run()
    except OutOfTime:
        return result.without_lines("the time limit leaves no room for a second run (--timeout sets it)")
    if digest(output) != result.details["output_digest"]:
        return result.without_lines("a second run gave another output, so the case depends on more than its inputs")
    if not (outputs := wrong_outputs(case, output)):
        return result.without_lines("a check does not say which elements are wrong, as a reference does")

    def rerun(observer: Observer) -> dict[str, np.ndarray] | None:
        with suppress(Exception), observing(observer):  # other values may take the kernel outside what it handles
            return flatten(run())
        return None

    trials = Trials(rerun, clock, recording.has_narrow_floats)
    found: list[Diagnosis] = []
    for each in outputs[:_MOST_OUTPUTS]:
        diagnosis = Diagnosis(
            output=each.label, element=list(map(int, np.unravel_index(each.worst, each.actual.shape)))
        )
        try:
            _fill(diagnosis, each, recording, trials)
        except OutOfTime:
            diagnosis.unknown.append(f"no time was left to find out more of {each.label} (--timeout sets the limit)")
        found.append(diagnosis)
    return result.model_copy(update={"diagnoses": found, "message": "\n".join([result.message, *_told(found)])})


def _told(diagnoses: list[Diagnosis]) -> list[str]:
    """Outputs that went the same way, as those of several ranks do, are told once."""
    first: dict[object, Diagnosis] = {}
    texts = []
    for each in diagnoses:
        calls = (each.store, each.blamed, *each.chain)
        like = first.setdefault(tuple(call and call.stack for call in calls), each)
        is_repeat = like is not each and each.store
        texts.append(f"{each.output} at {each.element} came from the same lines" if is_repeat else str(each))
    return texts


def _fill(diagnosis: Diagnosis, output: WrongOutput, recording: Recording, trials: Trials) -> None:
    """The most useful comes first, since time may run out."""
    actual, worst = output.actual, output.worst
    match = host.find(recording.returned, actual, actual) or host.find_row(recording.returned, actual, worst)
    found = recording.writers(match.read(np.array([worst])))[0] if match else []
    start = _name_store(diagnosis, recording, match, found)
    value = float(actual.flat[worst]) if is_float(actual.dtype) else 0.0
    if not math.isfinite(value):
        if lead := lead_in(found, value) if match else guess_among(recording, recording.returned, value):
            diagnosis.origins = origins_of(recording, lead)
        elif not match:
            diagnosis.unknown.append("no launch returned such a value, so the host's code made it")
        elif start:
            diagnosis.unknown.append("too many values are not finite to tell which instruction made the first")
    diagnosis.patterns = patterns_of(recording, match, output.wrong)
    if start:
        diagnosis.chain, diagnosis.arguments, is_complete = chain_of(recording, start)
        diagnosis.unknown += ["more instructions fed it than are followed"] * (not is_complete)
    if is_float(actual.dtype):
        diagnosis.rounding = trials.rounding_of(output, last_cast(recording, start) if start else None)
    else:
        diagnosis.rounding = integer_rounding(recording, output, start)


def _name_store(
    diagnosis: Diagnosis, recording: Recording, match: host.Match | None, found: list[Elements]
) -> Elements | None:
    element = f"{diagnosis.output} at {diagnosis.element}"
    if match is None:
        why = "the host's code computes it, and it is no single launch's result"
        diagnosis.unknown.append(f"no store is named for {element}: {why}")
    elif not found:
        diagnosis.unknown.append(f"no instruction stored {element}")
    elif found[0].store.step is None:
        name = found[0].store.access.allocation.name
        diagnosis.unknown.append(f"no instruction stored {element}, which is as it came in the argument '{name}'")
    else:
        diagnosis.store = recording.execution(found[0].store)
        return found[0]
    return None
