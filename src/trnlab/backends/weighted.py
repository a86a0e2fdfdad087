"""The result of a weighted total, from those of its parts."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence

from trnlab.backends.launches import TOTALS, add_kernel_time, mostly, trace_artifact
from trnlab.backends.sampling import add_launches, add_samples
from trnlab.cases.result import (
    ESTIMATED_LATENCY,
    GUESS_METRICS,
    NO_TURNS,
    TIMING_MODEL,
    WAITS_ON,
    Pairs,
    Result,
    Status,
)
from trnlab.timing.accounts import merge_lines, weighted

_ADDING_UP = (*TOTALS, "launches", "instructions")


def unfinished(blank: Result, part: Result) -> Result:
    """A total is as bad as the part that ended it, whose own result has the details."""
    first_line = part.message.partition("\n")[0]
    message = f"its part {part.case} ended as {part.status}: {first_line}"
    return blank.model_copy(update={"status": part.status, "message": message, "stops_sweep": part.stops_sweep})


def combine(blank: Result, parts: Sequence[tuple[Result, float]]) -> Result:
    total = blank.model_copy(update={"status": Status.PASSED, "message": parts[0][0].message}, deep=True)
    if unchecked := next((part for part, _ in parts if not part.checked), None):
        total.checked, total.method, total.message = False, unchecked.method, unchecked.message
    for name in _ADDING_UP:
        if all(name in part.metrics for part, _ in parts):
            total.metrics[name] = sum(weight * part.metrics[name] for part, weight in parts)
    for name in GUESS_METRICS.values():
        if us := sum(weight * part.metrics.get(name, 0) for part, weight in parts):
            total.metrics[name] = us
    clocks = set.intersection(*(set(part.samples) for part, _ in parts))
    add_samples(total, {c: add_launches([[w * each for each in part.samples[c]] for part, w in parts]) for c in clocks})
    total.profile = merge_lines(weighted(line, weight) for part, weight in parts for line in part.profile)
    if all(part.measured_profile for part, _ in parts):
        total.measured_profile = merge_lines(weighted(line, w) for part, w in parts for line in part.measured_profile)
    total.kernels = sorted({name for part, _ in parts for name in part.kernels})
    total.output_elements = sum(part.output_elements for part, _ in parts)
    total.code_hash = digest(part.code_hash for part, _ in parts)
    work = sorted(f"{weight:g} x {part.inputs}" for part, weight in parts)
    total.inputs = f"those of {len(parts)} cases with the weights {sorted(w for _, w in parts)} ({digest(work)[:8]})"
    total.details["parts"] = " + ".join(f"{weight:g} x {part.case}" for part, weight in parts)
    for part, weight in parts:
        total.toolchain |= part.toolchain
        for name, time in part.by_kernel.items():
            add_kernel_time(total.by_kernel, name, weight * time.us, weight * time.launches)
    for name in ("bottleneck", WAITS_ON):
        if bound := mostly((p.details.get(name, ""), w * p.metrics.get(ESTIMATED_LATENCY, 0)) for p, w in parts):
            total.details[name] = bound
    if all(part.traces for part, _ in parts):
        for part, weight in parts:
            total.traces += part.traces
            total.trace_weights += [weight] * len(part.traces)
            total.artifacts |= {name: part.artifacts[name] for name in map(trace_artifact, part.traces)}
    if all(part.neffs for part, _ in parts):
        _add_neffs(total, parts)
    return total


def _add_neffs(total: Result, parts: Sequence[tuple[Result, float]]) -> None:
    """With the pairs, if each part was timed in turns with its own of the baseline."""
    for number, (part, _) in enumerate(parts):
        for launch in part.neffs:
            total.artifacts[name := f"part-{number}/{launch.neff}"] = part.artifacts[launch.neff]
            total.neffs.append(launch.model_copy(update={"neff": name, "part": number}))
        total.details |= {name: part.details[name] for name in (NO_TURNS, TIMING_MODEL) if name in part.details}
    for clock in (clock for clock in parts[0][0].pairs if all(part.pairs for part, _ in parts)):
        sides = {
            side: add_launches([[w * us for us in getattr(part.pairs[clock], side)] for part, w in parts])
            for side in Pairs.model_fields
        }
        total.pairs[clock] = Pairs(**sides)


def digest(texts: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:16]
