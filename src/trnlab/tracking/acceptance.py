"""Record who accepted a regression, and why."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from trnlab.cases.errors import UsageError
from trnlab.cases.labels import matches
from trnlab.cases.result import Result, Status
from trnlab.gate import Acceptance
from trnlab.tracking import captions, identity, layout, lookup
from trnlab.tracking.connection import Connection, format_of, tag_is
from trnlab.vcs import Kinship

if TYPE_CHECKING:
    from mlflow.entities import Run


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


def _record(
    connection: Connection, sweep: Run, regressed: list[Result], acceptance: Acceptance, has_record: bool
) -> None:
    """The gate reads the sweep's tags, which come with its search. The rest is for people."""
    by_series = {layout.stored_key(result, format_of(sweep)): result for result in regressed}
    record = json.dumps(asdict(acceptance), ensure_ascii=False)
    shown = {"accepted_by": acceptance.by, "accepted_reason": acceptance.reason}
    note = f"**Accepted** by {captions.code(acceptance.by)}: {captions.code(acceptance.reason)}"

    def noted(run: Run) -> dict[str, str]:
        return {**shown, layout.DESCRIPTION: f"{run.data.tags.get(layout.DESCRIPTION, '')}\n\n{note}"}

    whole = (key for key, each in by_series.items() if not (has_record and any(v.open_pct for v in each.verdicts)))
    connection.log(sweep.info.run_id, tags={layout.ACCEPTED + key: record for key in whole} | noted(sweep))
    number = int(sweep.data.tags[layout.SWEEP_NUMBER])
    for case in list(connection.cases(tag_is(layout.SWEEP_ID, sweep.info.run_id), "attributes.status = 'FAILED'")):
        if result := by_series.get(case.data.tags[layout.SERIES]):
            name = captions.case_name(result, "accepted", number)
            connection.log(case.info.run_id, tags={**noted(case), layout.VERDICT: "accepted", layout.NAME: name})
