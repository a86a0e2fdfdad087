"""Showing the gate's states in the MLflow UI. Names, tags and descriptions are drawn from those, and hold none."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING

from trnlab.cases.result import Result, Series
from trnlab.gate import Sweep
from trnlab.gate.overview import Overview
from trnlab.gate.regressions import Fate, State
from trnlab.tracking import acceptance, captions, layout, lookup, views
from trnlab.tracking.captions import Caption
from trnlab.tracking.connection import Connection, format_of, tag_is
from trnlab.tracking.tally import Tally

if TYPE_CHECKING:
    from mlflow.entities import Run

_KEPT = "\n\n---\n\n"
"""Parts trnlab's text in a description from what else was there."""
_MAY_HAVE_A_STATE = (
    "attributes.status = 'FAILED'",
    *(f"attributes.status = 'FINISHED' AND {tag_is(layout.VERDICT, word)}" for word in ("accepted", "regressed")),
)
_SOUND_RUNS_AT_ONCE = 300
"""How many sound cases of format 1 one command gives today's names and charts, the newest sweeps' first."""


def show(connection: Connection, overview: Overview, runs: Mapping[str, Run]) -> None:
    """Bring the sweeps whose states have changed up to date. One that breaks off is finished by the next call."""
    hidden = {_place(run) for run in connection.cases(tag_is(layout.REGRESSION, State.OPEN), deleted=True)}
    fates = overview.fates(
        lambda each: (each.sweep.run_id, layout.case_key(each.series, each.point.formerly)) not in hidden
    )
    listed = Counter(_place(run)[0] for run in connection.cases(tag_is(layout.REGRESSION, State.OPEN)))
    budget = _SOUND_RUNS_AT_ONCE
    for sweep in reversed(overview.sweeps):
        run, own = runs[sweep.run_id], fates.get(sweep, {})
        if (discarded := overview.commits.is_discarded(sweep)) != sweep.discarded:
            connection.log(sweep.run_id, tags={layout.DISCARDED: str(discarded).lower()})
        acceptance.keep(connection, run, sweep, own)
        whole = budget > 0 and format_of(run) < layout.FORMAT and layout.RENAMED not in run.data.tags
        budget -= int(run.data.metrics[layout.CASES]) * whole
        to_list = sum(fate.is_latest and fate.state is State.OPEN for fate in own.values())
        if whole or _digest(own) != run.data.tags.get(layout.SHOWN, "") or to_list != listed[sweep.run_id]:
            _Redrawing(connection, run, sweep, own).draw(whole)


def described(text: str) -> dict[str, str]:
    """The tags of a new description."""
    return {layout.DESCRIPTION: text, layout.DESCRIBED: layout.digest(layout.value(text))}


@dataclass(frozen=True)
class _Redrawing:
    connection: Connection
    run: Run
    sweep: Sweep
    fates: Mapping[Series, Fate]

    def draw(self, whole: bool) -> None:
        connection, run, links = self.connection, self.run, views.Links(self.connection.experiments)
        cases, tally = {case.data.tags[layout.SERIES]: case for case in self._cases(whole)}, Tally()
        for result in lookup.results(connection, run):
            case = cases.get(layout.stored_key(result, format_of(run)))
            fate = self.fates.get(result.series) or Fate.at_first_sight(result, self.sweep)
            tally.add(result, links.case(case.info.run_id) if case else "", fate)
            if case:
                self._draw_case(case, result, fate, links)
        report = layout.PRUNED not in run.data.tags and self.sweep.complete
        caption = tally.caption(self.sweep, run.data.tags[layout.VERDICT], links.in_sweep(run.info.run_id, report))
        lists = {name: text for name, text in tally.lists().items() if layout.key(name) not in run.data.params}
        self._update(run, caption, lists if whole else {})
        connection.log(
            run.info.run_id, tags={layout.SHOWN: _digest(self.fates)} | ({layout.RENAMED: "true"} if whole else {})
        )

    def _cases(self, whole: bool) -> Iterator[Run]:
        kinds = ["attributes.status != 'RUNNING'"] if whole else _MAY_HAVE_A_STATE
        return chain.from_iterable(self.connection.cases(tag_is(layout.SWEEP_ID, self.sweep.run_id), k) for k in kinds)

    def _draw_case(self, case: Run, result: Result, fate: Fate, links: views.Links) -> None:
        timeline = any(file.path == layout.TIMELINE for file in self.connection.artifacts(case).list_artifacts())
        menu = links.in_case(case.info.run_id, self.sweep.run_id, result, timeline)
        gated = case.data.tags[layout.VERDICT] != captions.UNGATED
        caption = captions.of_case(result, self.sweep, gated, menu, fate)
        if layout.CASE not in case.data.tags:
            tags, points = views.place_in_history(result, self.sweep.number)
            self.connection.log(case.info.run_id, tags=tags, points=points)
        self._update(case, caption, {})

    def _update(self, run: Run, caption: Caption, params: Mapping[str, str]) -> None:
        """Only what differs is written. A name that someone has chosen stays."""
        connection, old = self.connection, run.data.tags
        tags = dict(caption.tags) | _description(run, caption.description)
        if f"#{self.sweep.number}" in run.info.run_name.split():
            tags[layout.NAME] = caption.name
        changed = {name: text for name, text in tags.items() if layout.value(text) != old.get(name)}
        metrics = {name: value for name, value in caption.metrics.items() if value != run.data.metrics.get(name)}
        if changed or metrics or params:
            connection.log(run.info.run_id, tags=changed, metrics=metrics, params=params)
        for name in captions.STATE_TAGS:
            if name in old and name not in tags:
                connection.client.delete_tag(run.info.run_id, name)
        if caption.status != run.info.status and run.info.status != "RUNNING":
            connection.client.set_terminated(run.info.run_id, caption.status, run.info.end_time)


def _description(run: Run, text: str) -> dict[str, str]:
    """What trnlab cannot tell for its own, such as someone's notes, stays beneath the new text."""
    old = run.data.tags.get(layout.DESCRIPTION, "")
    head, _, kept = old.partition(_KEPT)
    if layout.digest(head) != run.data.tags.get(layout.DESCRIBED):
        kept = old
    if not kept:
        return described(text)
    for short in (text, text.partition("\n\n")[0]):
        if len(both := f"{short}{_KEPT}{kept}") <= layout.VALUE_LENGTH:
            return described(short) | {layout.DESCRIPTION: both}
    return {}


def _digest(fates: Mapping[Series, Fate]) -> str:
    def plain(fate: Fate) -> str:
        sweeps = [sweep and sweep.run_id for sweep in (fate.ended, *fate.worsened)]
        return ascii([replace(fate, ended=None, worsened=()), sweeps])

    facts = sorted((layout.series_key(series), plain(fate)) for series, fate in fates.items())
    return layout.digest(ascii(facts)) if facts else ""


def _place(case: Run) -> tuple[str, str]:
    return case.data.tags[layout.SWEEP_ID], case.data.tags[layout.CASE]
