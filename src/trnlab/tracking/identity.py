"""What the gate needs to know of a sweep, kept in its tags, so that one search brings it for all sweeps."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from trnlab.gate import Acceptance, Code, Sweep
from trnlab.tracking import layout
from trnlab.tracking.connection import Connection
from trnlab.tracking.provenance import Provenance
from trnlab.vcs import Kinship, Origin

if TYPE_CHECKING:
    from mlflow.entities import Run

_FLAGS = {"full": "full", "filtered": "keyword", "all_suites": "all_suites", "chose_baseline": "baseline"}
"""A sweep's flags, and the options that set them."""
_SELECTION = ("keyword", "lnc", "target", "full", "estimate_only")


def tags_of(provenance: Provenance) -> dict[str, str]:
    """A fact that is too long for a tag is left empty, and then counts as unknown."""
    facts = provenance.model_dump(include={"commit", "branch", "dirty", "commit_time", "author_time", "seed"})
    facts |= {name: bool(provenance.options.get(option)) for name, option in _FLAGS.items()}
    facts["versions"] = {name: layout.value(version, 300) for name, version in provenance.versions.items()}
    chosen = [sorted(provenance.suite_sources), *map(provenance.options.get, _SELECTION)]
    facts["selection"] = layout.digest(json.dumps(chosen))
    optional = {
        layout.ORIGIN: provenance.origin and provenance.origin.model_dump(),
        layout.CODE: provenance.code,
        layout.SUITE_SOURCES: provenance.suite_sources,
    }
    texts = {name: json.dumps(value, separators=(",", ":")) if value else "" for name, value in optional.items()}
    return {
        layout.FORMAT_TAG: str(layout.FORMAT),
        layout.IDENTITY: json.dumps(facts),
        "dirty": str(provenance.dirty).lower(),
        **{name: text if len(text) <= layout.VALUE_LENGTH else "" for name, text in texts.items()},
    }


def as_sweep(tags: Mapping[str, str], run_id: str, started_ms: int) -> Sweep:
    """A sweep as the gate sees it, without its results."""
    code, suites = tags.get(layout.CODE), tags.get(layout.SUITE_SOURCES)
    return Sweep(
        run_id=run_id,
        time=started_ms / 1000,
        backend=tags.get(layout.BACKEND, ""),
        number=int(tags.get(layout.SWEEP_NUMBER, 0)),
        user=tags.get(layout.USER, ""),
        folder=json.loads(tags.get(layout.ORIGIN) or "{}").get("folder", ""),
        discarded=tags.get(layout.DISCARDED) == "true",
        complete=tags.get(layout.COMPLETE) != "false",
        code=Code(*json.loads(code)) if code else None,
        suites=json.loads(suites or "{}"),
        **json.loads(tags[layout.IDENTITY]),
    )


def of_run(run: Run) -> Sweep:
    return as_sweep(run.data.tags, run.info.run_id, run.info.start_time)


def acceptances(run: Run) -> dict[str, Acceptance]:
    """Those of a sweep, by series key."""
    return {
        name.removeprefix(layout.ACCEPTED): Acceptance(**json.loads(text))
        for name, text in run.data.tags.items()
        if name.startswith(layout.ACCEPTED)
    }


def notes(run: Run) -> dict[str, list[Acceptance]]:
    """With those that set no level."""
    found = {key: [acceptance] for key, acceptance in acceptances(run).items()}
    for name, text in run.data.tags.items():
        if name.startswith(layout.NOTED):
            found.setdefault(name.removeprefix(layout.NOTED).partition(".")[0], []).append(
                Acceptance(**json.loads(text))
            )
    return found


def ours(connection: Connection, runs: Sequence[Run]) -> list[Run]:
    """Those that are known to come from this project's repository."""
    return [run for run, kin in zip(runs, kinships(connection, runs), strict=True) if kin is Kinship.OURS]


def kinships(connection: Connection, runs: Sequence[Run]) -> list[Kinship]:
    """Whether each sweep comes from this project's repository."""
    tags = [(run.data.tags.get(layout.COMMIT, ""), run.data.tags.get(layout.ORIGIN)) for run in runs]
    return connection.repository.kinships(
        [(commit, Origin.model_validate_json(o) if o else None) for commit, o in tags]
    )
