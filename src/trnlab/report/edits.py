"""The source that changed between two sweeps, as a listing with the time that its lines gained."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from trnlab.cases.result import LineGrowth, Result
from trnlab.gate import Sweep
from trnlab.gate.steps import grown_us

CONTEXT = 2
MAX_ROWS = 60
"""Of one file."""
MAX_FILES = 6
"""Of the case's own files, and again of the others."""


class Row(NamedTuple):
    kind: Literal["same", "removed", "added", "gap"]
    number: int = 0
    """In the new file. A removed line has none."""
    text: str = ""
    gained_us: float = 0.0


@dataclass(frozen=True)
class Edit:
    """A file that both sweeps read, and that may be stored in both forms."""

    name: str
    before: str
    after: str

    @cached_property
    def hunks(self) -> list[list[Row]]:
        old, new = (text.replace("\r\n", "\n").removesuffix("\n").split("\n") for text in (self.before, self.after))

        def rows(tag: str, old_start: int, old_end: int, start: int, end: int) -> Iterator[Row]:
            if tag != "equal":
                yield from (Row("removed", 0, text) for text in old[old_start:old_end])
            yield from (Row("same" if tag == "equal" else "added", n + 1, new[n]) for n in range(start, end))

        groups = SequenceMatcher(None, old, new).get_grouped_opcodes(CONTEXT)
        return [_trimmed([row for step in group for row in rows(*step)]) for group in groups]


def _trimmed(rows: list[Row]) -> list[Row]:
    """Without the blank lines around them, and the indentation that they all have."""
    shown = [index for index, row in enumerate(rows) if row.kind != "same" or row.text.strip()]
    indent = min((len(row.text) - len(row.text.lstrip()) for row in rows if row.text.strip()), default=0)
    return [row._replace(text=row.text[indent:]) for row in rows[shown[0] : shown[-1] + 1]]


EditsBetween = Callable[[Sweep, Sweep], Sequence[Edit]]
"""From a baseline to a later sweep."""


def no_edits(before: Sweep, after: Sweep) -> Sequence[Edit]:
    return ()


class Listing(NamedTuple):
    name: str
    rows: list[Row]
    left_out: int
    """How many more lines changed."""


class Listings(NamedTuple):
    own: list[Listing]
    """Of the case's kernels, their callers and its suite."""
    others: list[Listing]
    """Of whatever else the sweep read, where a constant may stand."""
    more_files: int


def listings(edits: Sequence[Edit], result: Result, sweep: Sweep, lines: Sequence[LineGrowth]) -> Listings | None:
    """Files are told apart by their last name, since a kernel may run from an installed copy."""
    callers = (frame.file for line in result.profile for call in line.calls for frame in call.stack)
    files = {*(line.file for line in result.profile), *callers, sweep.suites.get(result.suite, "")}
    names = {PurePosixPath(file).name for file in files}
    changed = [edit for edit in edits if edit.hunks]
    own = [edit for edit in changed if PurePosixPath(edit.name).name in names]
    others = [edit for edit in changed if edit not in own]
    ran = {(PurePosixPath(line.file).name, line.line) for line in result.profile}
    shown = [[listing(edit, lines, ran) for edit in group[:MAX_FILES]] for group in (own, others)]
    return Listings(shown[0], shown[1], len(changed) - sum(map(len, shown))) if changed else None


def listing(edit: Edit, lines: Sequence[LineGrowth] = (), ran: Set[tuple[str, int]] = frozenset()) -> Listing:
    """Where not all fits, the hunks with the most gained time come first, then those with lines that ran."""
    name, gained = PurePosixPath(edit.name).name, Counter[str]()
    for line in lines:
        gained.update({line.at: grown_us(line)})
    hunks = [[row._replace(gained_us=gained[f"{name}:{row.number}"]) for row in hunk] for hunk in edit.hunks]

    def weight(index: int) -> tuple[float, bool]:
        return sum(row.gained_us for row in hunks[index]), any((name, row.number) in ran for row in hunks[index])

    room, kept = MAX_ROWS, {}
    for index in sorted(range(len(hunks)), key=weight, reverse=True):
        if room > 0:
            kept[index] = hunks[index][:room]
            room -= len(hunks[index])
    rows = [row for index in sorted(kept) for row in (Row("gap"), *kept[index])][1:]
    return Listing(edit.name, rows, sum(map(_changes, hunks)) - _changes(rows))


def _changes(rows: Sequence[Row]) -> int:
    return sum(row.kind in ("removed", "added") for row in rows)
