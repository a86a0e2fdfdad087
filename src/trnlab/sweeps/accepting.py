"""`trnlab accept`: a record in the checkout, and a note in the store."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from trnlab import settings, vcs
from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.cases.labels import matches
from trnlab.gate import Acceptance
from trnlab.gate.records import Entry, Record
from trnlab.privacy.secrets import scrub
from trnlab.sweeps import record_files
from trnlab.sweeps.overview import publish
from trnlab.sweeps.stored import open_store
from trnlab.tracking import acceptance, layout
from trnlab.tracking.provenance import current_user

LONGEST_REASON = 1000


class Accepted(NamedTuple):
    entries: list[Entry]
    by: str
    file: Path | None
    """None outside git, where the store alone has it."""


def accept(
    run: str,
    *,
    reason: str,
    by: str | None,
    keywords: Sequence[str],
    token: str | None,
    tracking_uri: str | None,
    say: Callable[[str], None] = print,
) -> Accepted:
    """With a `token`, which a failing sweep prints, the store need not have the run."""
    if not reason.strip(" .\t\n") or len(reason) > LONGEST_REASON:
        raise UsageError(f"--reason must say why the regression is acceptable, in at most {LONGEST_REASON} characters")
    project, now = settings.load(), datetime.now(UTC)
    name = (by or "").strip() or vcs.user(Path.cwd()) or current_user()
    signed = Acceptance(layout.value(scrub(name), 200), scrub(reason.strip()), now.timestamp())
    store = open_store(tracking_uri, project)
    connection, in_git = store.connection, vcs.Tree(project.root).in_git
    entries = [entry for entry in record_files.from_token(token) if matches(entry.case, keywords)] if token else []
    if token and not entries:
        raise UsageError(f"-k {' '.join(keywords)} matches none of the regressions in --record")
    is_stored = False
    with suppress(*((UsageError, UnfitEnvironmentError) if token and in_git else ())):
        results, is_ours = acceptance.accept(connection, run, signed, keywords, has_record=in_git)
        entries, in_git = record_files.entries_of(results), in_git and (is_ours or bool(token))
        is_stored = True
    file = None
    if in_git:
        file = record_files.write(
            connection.root, Record(by=signed.by, reason=signed.reason, time=now, accepted=entries)
        )
    if is_stored:
        publish(store, project, say)
    return Accepted(entries, signed.by, file)
