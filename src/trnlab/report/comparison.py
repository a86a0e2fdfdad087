"""What every format says about a comparison. Each figure is text here, so that it is rounded once."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from statistics import geometric_mean
from typing import Any, NamedTuple, get_args

from trnlab.cases.result import ESTIMATED_LATENCY, Result
from trnlab.gate import Sweep, blame
from trnlab.gate.comparison import Change, Kind
from trnlab.gate.history import ERROR
from trnlab.gate.rules import UNSETTLED_PCT, label
from trnlab.report.console_table import bound_by
from trnlab.report.edits import Edit
from trnlab.report.summary import microseconds
from trnlab.timing import LineCost

KINDS: tuple[Kind, ...] = get_args(Kind)
_LEAST_US = 0.005
_FACTS: dict[str, tuple[str, str]] = {
    "instructions": ("instructions", "{:,.0f}"),
    "hbm_bytes": ("HBM bytes", "{:,.0f}"),
    "peak_sbuf_bytes": ("peak SBUF bytes per partition", "{:,.0f}"),
    "launches": ("launches", "{:,.0f}"),
    ERROR: ("largest error", "{:.3g}"),
}


class Heading(NamedTuple):
    title: str
    sweeps: Sequence[Sweep]

    @property
    def source(self) -> str:
        """Where its results came from."""
        return "; ".join(", ".join(part for part in _source(each) if part != self.title) for each in self.sweeps)


def _source(sweep: Sweep) -> Iterator[str]:
    yield from (f"sweep #{sweep.number}", f"run {sweep.run_id[:8]}") if sweep.backend else ["simulated now"]
    if sweep.commit:
        yield f"commit {sweep.commit[:8]}" + " with uncommitted changes" * sweep.ran_edits


class LineRow(NamedTuple):
    us: float
    change: str
    a: str
    b: str
    place: str
    op: str
    what: str
    text: str
    was: str
    """A's statement, if it is another."""


@dataclass(frozen=True)
class CaseRow:
    change: Change

    @property
    def name(self) -> str:
        a, b = self.change.a.case, self.change.b.case
        return a if a == b else f"{a} -> {b}"

    @property
    def clock(self) -> str:
        return label(self.change.b, self.change.clock)

    @property
    def figures(self) -> tuple[str, str, str]:
        """A's time, B's, and the change."""
        change = self.change
        if not change.clock:
            return "", "", ""
        pct = "0.0%" if change.kind == "same" else f"{change.pct:+,.1f}%"
        return microseconds(change.times[0]), microseconds(change.times[1]), pct

    @property
    def bound(self) -> str:
        return _moved(*map(bound_by, (self.change.a, self.change.b))) if self.is_estimate else ""

    @property
    def is_estimate(self) -> bool:
        return self.change.clock == ESTIMATED_LATENCY

    @cached_property
    def facts(self) -> list[str]:
        """What else differs."""
        a, b = self.change.a, self.change.b
        if not self.change.clock:
            return []
        busy = {f"busy_{engine}": (f"{name} busy", "{:.0%}") for engine, name in blame.ENGINE_NAMES.items()}
        pairs = {
            name: (form.format(a.metrics[metric]), form.format(b.metrics[metric]))
            for metric, (name, form) in (_FACTS | (busy if self.is_estimate else {})).items()
            if metric in a.metrics and metric in b.metrics
        }
        if not self.is_estimate:
            pairs |= {name: (a.toolchain[name], b.toolchain[name]) for name in a.toolchain.keys() & b.toolchain.keys()}
        kernels = (blame.by_kernel(a.by_kernel, b.by_kernel, slower=slower) for slower in (True, False))
        return [*(f"{name} {old} -> {new}" for name, (old, new) in pairs.items() if old != new), *filter(None, kernels)]

    @property
    def lines_title(self) -> str:
        return f"Busy time by line, {'measured' if self.change.has_measured_lines else 'estimated'}"

    @cached_property
    def lines(self) -> list[LineRow]:
        """Those whose time or work differs, the largest change first."""
        rows = (_line(old, new) for old, new in self.change.lines if _differ(old, new))
        return sorted(rows, key=lambda row: -abs(row.us))

    @property
    def remarks(self) -> list[str]:
        change = self.change
        if change.problem:
            return [f"Not compared: {change.problem}"]
        if self.lines or change.kind not in ("slower", "faster"):
            return list(change.notes)
        why = "no line's work differs, so the order or the waiting does" if self.is_estimate else "no line differs"
        return [*change.notes, f"By line, {why}." if change.lines else "There are no times by line."]


def _moved(old: str, new: str) -> str:
    return new if old == new else f"{old} -> {new}"


def _differ(old: LineCost | None, new: LineCost | None) -> bool:
    if old is None or new is None:
        return True
    return abs(new.busy_us - old.busy_us) >= _LEAST_US or (old.count, old.bytes) != (new.count, new.bytes)


def _line(old: LineCost | None, new: LineCost | None) -> LineRow:
    line = new or old
    assert line is not None
    us = (new.busy_us if new else 0) - (old.busy_us if old else 0)
    a, b = (microseconds(each.busy_us) if each else "" for each in (old, new))
    places = [f"{PurePath(each.file).name}:{each.line}" if each.file else "no line" for each in (old, new) if each]
    what = blame.difference(old, new) if line.op else ""
    was = old.text if old and old.text != line.text else ""
    change = ("+" if us > 0 else "") + microseconds(round(us, 3))
    return LineRow(us, change, a, b, _moved(places[0], places[-1]), line.op, what, line.text, was)


@dataclass(frozen=True)
class Comparison:
    a: Heading
    b: Heading
    changes: Sequence[Change]
    only_a: Sequence[Result]
    only_b: Sequence[Result]
    caveats: Sequence[str]
    timelines: Callable[[Change], dict[str, Any] | None]
    edits: Callable[[], Sequence[Edit]]

    @cached_property
    def rows(self) -> list[CaseRow]:
        """The slower first, then the faster, each with the largest change first."""

        def rank(change: Change) -> tuple[int, float, str, int]:
            size = abs(math.log1p(change.pct / 100)) if change.clock and change.kind != "same" else 0
            return KINDS.index(change.kind), -size, change.b.case, change.b.lnc

        return list(map(CaseRow, sorted(self.changes, key=rank)))

    def notable(self, most: int) -> list[CaseRow]:
        """Those with something to tell. Slowdowns do not crowd the improvements out."""
        by_kind: defaultdict[Kind, list[CaseRow]] = defaultdict(list)
        for row in self.rows:
            by_kind[row.change.kind] += [row] * bool(row.lines or row.remarks or row.change.kind in KINDS[:2])
        turns = sorted(((turn, row) for rows in by_kind.values() for turn, row in enumerate(rows)), key=lambda x: x[0])
        chosen = {id(row) for _, row in turns[:most]}
        return [row for row in self.rows if id(row) in chosen]

    @property
    def title(self) -> str:
        return f"{self.a.title} (A) and {self.b.title} (B)"

    @property
    def problem(self) -> str:
        """Why nothing was compared, if that is so."""
        return "" if any(each.clock for each in self.changes) else f"nothing was compared: {self.changes[0].problem}"

    @property
    def headline(self) -> str:
        counts = Counter(change.kind for change in self.changes)
        words = {"same": "the same", "unclear": "within the noise"}
        parts = [f"{counts[kind]:,} {words.get(kind, kind)}" for kind in KINDS if counts[kind]]
        parts += (f"{len(only):,} only in {side}" for side, only in self.unpaired.items())
        return "; ".join([f"B against A: {', '.join(parts)}", *self._means()])

    @property
    def unpaired(self) -> dict[str, Sequence[Result]]:
        return {side: only for side, only in (("A", self.only_a), ("B", self.only_b)) if only}

    def _means(self) -> Iterator[str]:
        ratios = defaultdict(list)
        for row in self.rows:
            if row.change.clock:
                ratios[row.clock].append(1 + row.change.pct / 100)
        for clock, each in ratios.items():
            yield f"{clock} {geometric_mean(each) - 1:+,.1%}" + " in the geometric mean" * (len(each) > 1)

    @property
    def notes(self) -> list[str]:
        clocks = {row.change.clock: row.clock for row in self.rows}
        notes = list(self.caveats)
        if any(row.is_estimate or (row.lines and not row.change.has_measured_lines) for row in self.rows):
            notes.append("Estimated times come from a timing model. They are not measurements.")
        notes += (
            f"The {clocks[clock]} is the lower quartile of one run, so a change under {pct:g}% may be noise."
            for clock, pct in UNSETTLED_PCT.items()
            if clock in clocks
        )
        if any(row.lines for row in self.rows):
            notes.append("Engines work side by side, so the lines' changes do not add up to the latency's.")
        return notes
