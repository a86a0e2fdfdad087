"""What has become of a sweep's regressions since it was judged."""

from __future__ import annotations

from collections.abc import Mapping

from trnlab.cases.result import Series
from trnlab.gate.regressions import Fate, State
from trnlab.report.shell import render_part

SLOT = "<!-- later -->"
"""Where `sweep.html` takes the section. A user's text cannot hold it, since that is escaped."""


def outcomes(fate: Fate) -> list[str]:
    """Nothing while it is open."""
    if fate.state is State.ACCEPTED:
        return [f"accepted by {each.by}: {each.reason}" for each in fate.acceptances]
    where = f", in sweep #{fate.ended.number}" if fate.ended else ""
    return [f"{fate.state}{where}{fate.why and ': '}{fate.why}"] if fate.state in (State.FIXED, State.GONE) else []


def added_to(page: str, fates: Mapping[Series, Fate]) -> str:
    """A sweep's page, which otherwise stays as it was judged, with the regressions that have ended since."""
    ended = [(series, fate.state, lines) for series, fate in fates.items() if (lines := outcomes(fate))]
    return page.replace(SLOT, render_part("later.html", ended=ended, total=len(fates)), 1) if ended else page
