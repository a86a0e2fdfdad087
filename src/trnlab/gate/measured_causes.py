"""Why a measured time moved: what the simulated traces say of the work, and what the device's profile says of it."""

from __future__ import annotations

from collections.abc import Iterator

from trnlab.cases.result import DEVICE_LATENCY, HOST_LATENCY, Result
from trnlab.gate import blame
from trnlab.gate.latency import typical

_TRACED_US = "profile_total_us"
_ENGINES = blame.ENGINE_NAMES | {"sync": "Sync"}
_LEAST_SHARE = 0.005
"""Of the traced run. One run is traced, so less than this is not told from noise."""


def causes(before: Result, after: Result, metric: str, *, slower: bool) -> list[str]:
    if metric == HOST_LATENCY and all(side.samples.get(DEVICE_LATENCY) for side in (before, after)):
        return [_share_of_host_time(before, after), *_unchanged(before, after)]
    work = _unchanged(before, after) or _changed_work(before, after, slower)
    kernels = blame.by_kernel(before.by_kernel, after.by_kernel, slower=slower)
    lines = blame.times_by_line(
        before.measured_profile, after.measured_profile, slower=slower, least_us=_least_us(before)
    )
    return [*work, *filter(None, [kernels]), *_engines(before, after, 1 if slower else -1), *filter(None, [lines])]


def _share_of_host_time(before: Result, after: Result) -> str:
    """The part that moved more: the time on the device, or that outside it."""
    inside = [typical(side.samples[DEVICE_LATENCY]) for side in (before, after)]
    outside = [typical(side.samples[HOST_LATENCY]) - us for side, us in zip((before, after), inside, strict=True)]
    gap = "{:,.1f} -> {:,.1f} µs".format(*outside)
    if abs(inside[1] - inside[0]) > abs(outside[1] - outside[0]):
        return f"it follows the time on the device (outside it, {gap})"
    return f"time outside the device {gap}"


def _least_us(result: Result) -> float:
    return _LEAST_SHARE * result.metrics.get(_TRACED_US, 0.0)


def _unchanged(before: Result, after: Result) -> list[str]:
    """A trace also holds line numbers, which a comment moves."""
    same_code = bool(after.code_hash) and before.code_hash == after.code_hash
    if after.times_formula:
        return [f"the formula's code {'did not change' if same_code else 'changed'}"] * bool(before.code_hash)
    same_trace = bool(after.traces) and before.traces == after.traces
    if same_trace or (same_code and blame.same_instructions(before.profile, after.profile)):
        return ["the kernel did not change (its trace is the same)"]
    return []


def _changed_work(before: Result, after: Result, slower: bool) -> list[str]:
    if not (before.profile and after.profile):
        return ["the kernel's code changed"] * (before.code_hash != after.code_hash and bool(before.code_hash))
    lines = [f"{line} (estimated)" for line in blame.explain(before.profile, after.profile, slower=slower)]
    return lines or [f"the trace changed, but no line has {'more' if slower else 'less'} work"]


def _engines(before: Result, after: Result, sign: int) -> Iterator[str]:
    """Those whose active time in the profile moved most."""
    old, new = _active_us(before), _active_us(after)
    growth = {name: sign * (new[name] - old[name]) for name in old if name in new}
    if growth:
        least = max(blame.MIN_SHARE * max(growth.values()), _least_us(before))
        moved = sorted((name for name in growth if growth[name] > least), key=lambda name: -growth[name])
        times = ", ".join(f"{name} {old[name]:,.1f} -> {new[name]:,.1f} µs" for name in moved[: blame.MAX_LINES])
        if times or sign > 0:
            yield f"measured by engine: {times or 'none is active for longer'}"


def _active_us(result: Result) -> dict[str, float]:
    shares = {name: result.metrics.get(f"profile_{engine}_pct") for engine, name in _ENGINES.items()}
    total = result.metrics.get(_TRACED_US)
    return {name: total * share / 100 for name, share in shares.items() if total and share is not None}
