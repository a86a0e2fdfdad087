"""Where a wrong number came from, as it is stored and as it is told. It quotes no values but NaN and infinity."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from pydantic import BaseModel, ConfigDict

from trnlab.trace import Frame

_LINES_TOLD, _CALLERS_TOLD = 20, 4


class _Part(BaseModel):
    model_config = ConfigDict(defer_build=True)  # most runs never make one


class Call(_Part):
    """An instruction in the source."""

    op: str
    stack: tuple[Frame, ...]
    """Outermost first."""

    def __str__(self) -> str:
        return f"{self.op} at {self.stack[-1].site}"

    @property
    def callers(self) -> list[str]:
        return [f"  called from {frame}" for frame in reversed(self.stack[:-1])]


class Execution(Call):
    """One of the times that it ran. The launch, the rank and the core are given where there are several."""

    iteration: int
    """From 1, among the `iterations` of this call on its core."""
    iterations: int
    loops: dict[str, int] = {}
    """The variables of the loops around it, outermost first."""
    kernel: str
    launch: int | None = None
    rank: int | None = None
    core: int | None = None

    def __str__(self) -> str:
        variables = ", ".join(f"{name}={value}" for name, value in self.loops.items())
        parts = [
            self.launch is not None and f"launch {self.launch} ({self.kernel})",
            self.rank is not None and f"rank {self.rank}",
            self.core is not None and f"core {self.core}",
            self.iterations > 1 and f"iteration {self.iteration:,} of {self.iterations:,}",
        ]
        where = "".join(f", {part}" for part in parts if part)
        return f"{super().__str__()}{where}{f' ({variables})' if variables else ''}"


class Feed(Call):
    """A call whose results went into the worst element."""

    count: int
    """How many of its iterations did."""
    sure: bool


class Origin(_Part):
    """Where a NaN or an infinity on the way to the worst element began."""

    value: str
    """One of NaN, inf and -inf."""
    made_by: Execution | None = None
    """None if it came in through an argument."""
    how: str
    sure: bool

    def lines(self, subject: str) -> list[str]:
        probably = "" if self.sure else "probably "
        if self.made_by is None:
            return [f"{subject} {self.value} {probably}{self.how}"]
        made = f"{subject} {self.value} was {probably}first made by {self.made_by}"
        return [f"{made}: {self.how}" if self.how else made, *self.made_by.callers]


class Loss(Call):
    """A call that rounds."""

    kind: str
    """One of cast, accumulation and result."""
    dtype: str
    share: float | None
    """The error when it alone rounds, against that when all do. None if that was not tried."""

    @property
    def part(self) -> str:
        return "" if self.share is None else f", which alone gives {min(self.share, 1):.0%} of the error"

    def __str__(self) -> str:
        what = {"cast": "the cast to {}", "accumulation": "the accumulation in {}", "result": "the {} result"}
        return f"{what[self.kind].format(self.dtype)} {'of' if self.kind == 'result' else 'by'} {super().__str__()}"


class Rounding(_Part):
    evidence: str
    """Why the error is taken for rounding."""
    sure: bool = True
    losses: list[Loss] = []
    """Largest first."""
    untried: int = 0
    """The calls for which no time was left, and which may have lost more."""

    def lines(self) -> Iterator[str]:
        yield f"the error is {'' if self.sure else 'probably '}rounding: {self.evidence}"
        if self.losses:
            first, *others = self.losses
            among = f", of the calls that there was time to try ({self.untried:,} are left)," if self.untried else ""
            yield f"most is lost{among} in {first}{first.part}"
            yield from first.callers
            yield from (f"next is {loss}{loss.part}" for loss in others[:1])


class Diagnosis(_Part):
    """Of the worst element of one output."""

    output: str
    element: list[int]
    store: Execution | None = None
    patterns: dict[str, str] = {}
    """What the wrong elements have in common, by kind."""
    origins: list[Origin] = []
    """That of the element's own value, then those of the infinities that a NaN was made from."""
    rounding: Rounding | None = None
    chain: list[Feed] = []
    """Latest first."""
    arguments: list[str] = []
    """The bounds of the elements of each argument that went into it."""
    unknown: list[str] = []
    """What could not be told, and why."""

    @property
    def blamed(self) -> Call | None:
        """The line to look at first."""
        made = (origin.made_by for origin in self.origins if origin.sure and origin.made_by)
        losses = self.rounding.losses if self.rounding and self.rounding.sure else []
        return next(made, None) or next(iter(losses), self.store)

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        if self.store:
            yield f"{self.output} at {self.element} was stored by {self.store}"
            yield from self.store.callers
        for position, origin in enumerate(self.origins):
            yield from origin.lines("that" if position else "the")
        yield from self.rounding.lines() if self.rounding else ()
        yield from self.patterns.values()
        if self.chain:
            yield "it was fed by, latest first:"
            yield from _chain_lines(self.chain)
        if self.arguments:
            yield f"it was computed from {', '.join(self.arguments)}"
        yield from self.unknown


def _chain_lines(chain: Sequence[Feed]) -> Iterator[str]:
    """A helper's line is told once, so that its many calls do not push the earliest lines out."""
    by_line: defaultdict[tuple[str, bool], list[Feed]] = defaultdict(list)
    for feed in chain:
        by_line[str(feed), feed.sure].append(feed)
    yield from map(_told, list(by_line.values())[:_LINES_TOLD])
    if (more := len(by_line) - _LINES_TOLD) > 0:
        yield f"  and {more:,} more, which --results lists"


def _told(feeds: Sequence[Feed]) -> str:
    callers = list(dict.fromkeys(str(feed.stack[-2].site) for feed in feeds if len(feed.stack) > 1))
    listed = ", ".join(callers[:_CALLERS_TOLD]) + " and more" * (len(callers) > _CALLERS_TOLD)
    count = sum(feed.count for feed in feeds)
    how = f", from {listed}" * bool(callers) + f" ({count:,} times)" * (count > 1)
    return f"  {'' if feeds[0].sure else 'perhaps '}{feeds[0]}{how}"
