"""A profiled case, and the words that every surface has for it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple

from trnlab.cases.result import Result, Status
from trnlab.gate.blame import ENGINE_NAMES
from trnlab.profiling import Idle, Memory, PathLine, Profile, TileGroup, Track
from trnlab.profiling.series import Series
from trnlab.profiling.sizes import size
from trnlab.report.summary import microseconds
from trnlab.trace import Frame, Site

TRACK_NAMES = ENGINE_NAMES | {"sync": "Sync", "scalar dge": "Scalar's DGE"}
ESTIMATED = "All times are estimates from a model, not measurements."
NO_ADVICE = "No rule found a change that gains 2% or more."
_CAUSES = {
    "data": ("data", "from"),
    "buffer": ("a free buffer", "for"),
    "descriptors": ("descriptor generation", "for"),
    "spill": ("spills", "at"),
    "other core": ("the other core", "at"),
    "collective": ("a collective", "at"),
    "device loop": ("the end of a device loop's iteration", "at"),
    "order": ("its turn", "after"),
    "activation table": ("its first activation table", ""),
    "done": ("nothing left to do", ""),
}
"""Each with the word that leads to its line."""
_WAITS = {
    "the launch": "The launch overhead is longer than the kernel's own work",
    "DMAs": "The largest part of the critical path is DMAs, from their descriptors to their arrival",
    "dependencies": "The largest part of the critical path is instructions that wait for each other's results",
    "free buffers": "Iterations take turns, since each waits for a tile that an earlier one still uses",
}


@dataclass(frozen=True)
class CaseProfile:
    """One case at one LNC."""

    result: Result
    series: Series | None = None
    """None if the case did not get as far as an estimate."""

    @property
    def failed(self) -> bool:
        return self.result.status in (Status.FAILED, Status.ERROR)

    @property
    def remark(self) -> str:
        """Why there is no profile, or why it should not be relied on."""
        result = self.result
        if self.series:
            return f"The case did not pass, so this is the profile of a wrong kernel.\n{result.message}" * self.failed
        if any(finding.severity == "error" for finding in result.findings):
            why = "the kernel has an error, which has to be fixed first"
        elif self.failed or result.status is Status.SKIPPED:
            why = "the case did not run to its end" if self.failed else "the case was skipped"
        else:
            why = result.details.get("not_stored", "the case launched no kernel")
        return f"No profile: {why}.\n{result.message}".strip()

    @property
    def caveats(self) -> list[str]:
        notes = [self.result.details["caveats"]] if "caveats" in self.result.details else []
        if self.series and not self.result.checked:
            notes.append("the arithmetic was skipped, so the output was not checked")
        if ranks := self.result.metrics.get("ranks"):
            notes.append(f"a launch on several ranks (up to {ranks:.0f} here) is shown by its slowest rank")
        return notes


def place(file: str, line: int, caller: Site | None = None) -> str:
    if caller is None:
        return f"{PurePath(file).name}:{line}"
    return f"{place(file, line)} (from {f'line {caller.line}' if caller.file == file else place(*caller)})"


def callers(stack: Sequence[Frame]) -> str:
    return " > ".join(f"{frame.function}:{frame.line}" for frame in stack[:-1])


def launch_name(profile: Profile) -> str:
    return profile.kernel + f" on rank {profile.rank}" * bool(profile.rank)


def latency(series: Series) -> str:
    count = sum(part.launches for part in series.parts)
    launches = "launch overhead" if count == 1 else f"the overhead of {count:g} launches"
    return f"estimated {microseconds(series.latency_us)} µs, of which {microseconds(series.launch_us)} µs is {launches}"


def bound(profile: Profile) -> str:
    """In a few words."""
    estimate = profile.estimate
    name = TRACK_NAMES.get(estimate.bottleneck, estimate.bottleneck)
    return f"latency-bound on {estimate.waits_on}" if estimate.waits_on else f"bound by {name}"


def verdict(profile: Profile) -> str:
    if not profile.critical_path:
        return "No instruction takes any time, so there is only the launch overhead."
    estimate, body_us = profile.estimate, profile.latency_us - profile.launch_us
    busy_us = max(estimate.busy.values()) * profile.latency_us
    if estimate.waits_on:
        busy_us = max((track.busy_us for track in profile.tracks), default=0.0)
    busy = f"{microseconds(busy_us)} of the {microseconds(body_us)} µs after the launch overhead"
    if estimate.waits_on:
        why = _WAITS.get(estimate.waits_on, f"The largest part of the critical path is {estimate.waits_on}")
        return f"Latency-bound on {estimate.waits_on}. {why}. The busiest engine works for {busy}."
    doing = "moves data or generates descriptors" if estimate.bottleneck == "dma" else "works"
    return f"Bound by {TRACK_NAMES[estimate.bottleneck]}, which {doing} for {busy}."


def spent_on(line: PathLine) -> str:
    """The parts that are a tenth of it or more."""
    parts = [(TRACK_NAMES.get(part, part), us / line.us) for part, us in line.parts.items() if us >= line.us / 10]
    return parts[0][0] if len(parts) == 1 else ", ".join(f"{name} {share:.0%}" for name, share in parts)


def track_name(track: Track, lnc: int) -> str:
    return TRACK_NAMES[track.engine] + f", core {track.core}" * (lnc > 1)


class Wait(NamedTuple):
    """An engine's idle time with one cause."""

    us: float
    cause: str
    preposition: str
    lines: list[Idle]
    """Largest first."""


def waits(track: Track, least_us: float) -> list[Wait]:
    return [
        Wait(us, *_CAUSES[cause], [idle for idle in track.idle if idle.cause == cause and idle.line])
        for cause, us in by_cause(track.idle).items()
        if us >= least_us
    ]


def by_cause(idle: Iterable[Idle]) -> dict[str, float]:
    totals: Counter[str] = Counter()
    for each in idle:
        totals.update({each.cause: each.us})
    return dict(totals.most_common())


def memory_use(memory: Memory) -> str:
    placed = f" Its addresses reach {size(memory.placed_bytes)}." * bool(memory.placed_bytes)
    over = ", so tiles spill" if any(group.spilled_bytes for group in memory.tiles) else ""
    return (
        f"{memory.space}: the kernel needs {size(memory.needed_bytes)} of {size(memory.capacity_bytes)} per partition, "
        f"at {place(memory.peak_file, memory.peak_line)}{over}.{placed} "
        f"The estimate's buffering uses up to {size(memory.buffered_bytes)}."
    )


def tile_name(group: TileGroup) -> str:
    return f"{' x '.join(map(str, group.shape))} {group.dtype}"
