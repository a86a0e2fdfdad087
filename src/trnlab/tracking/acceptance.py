"""Record who accepted a regression, and why."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from trnlab.cases.errors import UsageError
from trnlab.cases.labels import matches
from trnlab.cases.result import Result, Series, Status
from trnlab.gate import Acceptance, Sweep
from trnlab.gate.regressions import Fate
from trnlab.tracking import identity, layout, lookup
from trnlab.tracking.connection import Connection, format_of
from trnlab.vcs import Kinship

if TYPE_CHECKING:
    from mlflow.entities import Run

_LONGEST = {"by": 200, "reason": 1000, "file": 300}


def accept(
    connection: Connection, run: str, acceptance: Acceptance, keywords: Sequence[str] = (), *, has_record: bool = False
) -> tuple[list[Result], bool]:
    """Accept the regressions of a sweep, or of one case's run. Returns them, and whether they are this repository's.

    An acceptance in the store makes the whole value the level. So where the baseline has an open regression of its
    own, and the repository gets a record of the change's part, the store only shows it.
    """
    with connection.explained():
        sweep, case = lookup.find(connection, run)
        if sweep.data.tags[layout.COMPLETE] != "true":
            raise UsageError(f"sweep {sweep.info.run_id} is partial or was never gated, so it cannot set a new level")
        if sweep.data.tags.get(layout.TRIAL) == "true":
            raise UsageError(
                f"sweep {sweep.info.run_id} is a trial of another SDK or NKI release, so it cannot set a new level; "
                "move the pins or the setting, and accept the sweep that follows"
            )
        regressed = [
            result
            for result in lookup.results(connection, sweep)
            if result.status is Status.REGRESSED
            and matches(result.case, keywords)
            and (case is None or case.data.tags[layout.SERIES] == layout.stored_key(result, format_of(sweep)))
        ]
        if not regressed:
            among = f" among the cases that contain {' or '.join(map(repr, keywords))}" if keywords else ""
            raise UsageError(f"run {run} has no regression to accept{among} (a wrong result cannot be accepted)")
        connection.require_writable()
        is_ours = identity.kinships(connection, [sweep]) != [Kinship.FOREIGN]
        _record(connection, sweep, regressed, acceptance, has_record and is_ours)
    return regressed, is_ours


def keep(connection: Connection, run: Run, sweep: Sweep, fates: Mapping[Series, Fate]) -> None:
    """Copy the repository's acceptances into the store, for the clones that have not fetched them."""
    tags: dict[str, str] = {}
    for series, fate in fates.items():
        noted = {each.time for each in sweep.notes.get(series, ()) if each.file}
        new = [each for each in fate.acceptances if each.file and each.time not in noted]
        if new and fate.is_latest and (result := sweep.load(series)) and result.status is Status.REGRESSED:
            tags |= dict(_note(layout.stored_key(result, format_of(run)), each) for each in new)
    if tags:
        connection.log(sweep.run_id, tags=tags)


def _record(
    connection: Connection, sweep: Run, regressed: list[Result], acceptance: Acceptance, has_record: bool
) -> None:
    """They are tags of the sweep, which come with its search. A second acceptance leaves the first as it is."""
    tags = {}
    for result in regressed:
        key = layout.stored_key(result, format_of(sweep))
        name, text = _note(key, acceptance)
        is_whole = not (has_record and any(verdict.open_pct for verdict in result.verdicts))
        tags[layout.ACCEPTED + key if is_whole and layout.ACCEPTED + key not in sweep.data.tags else name] = text
    connection.log(sweep.info.run_id, tags=tags)


def _note(key: str, acceptance: Acceptance) -> tuple[str, str]:
    """A record's name and words may be edited, so they are cut to fit a tag here too."""
    words = {name: layout.value(getattr(acceptance, name), most) for name, most in _LONGEST.items()}
    text = json.dumps(
        {**{name: each for name, each in words.items() if each}, "time": acceptance.time}, ensure_ascii=False
    )
    return f"{layout.NOTED}{key}.{layout.digest(text)}", text
