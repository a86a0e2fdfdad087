"""The names under which things are stored. Changing what one of them means needs a new `FORMAT`."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import replace

from trnlab.cases.result import Result, Series, case_digest

FORMAT = 2

# Tags of both kinds of run.
FORMAT_TAG = "trnlab.format"
VERDICT = "verdict"
BACKEND = "backend"
COMMIT = "commit"
BRANCH = "branch"
USER = "mlflow.user"
NAME = "mlflow.runName"
DESCRIPTION = "mlflow.note.content"
DESCRIBED = "trnlab.described"
"""A digest of the part of the description that trnlab wrote."""
STATE = "state"

# Tags of a sweep's run.
JOURNAL_KEY = "trnlab.journal"
IDENTITY = "trnlab.identity"
ORIGIN = "trnlab.origin"
CODE = "trnlab.code"
SUITE_SOURCES = "trnlab.suites"
COMPLETE = "complete"
TRIAL = "trial"
ACCEPTED = "trnlab.accepted."
NOTED = "trnlab.noted."
DISCARDED = "trnlab.discarded"
SHOWN = "trnlab.shown"
"""A digest of the states that its runs show."""
RENAMED = "trnlab.renamed"
PRUNED = "trnlab.pruned"
FIRST_FORMAT = "trnlab.first_format"

# Tag of an experiment: the name that trnlab gave it, by which it is found after it was renamed.
EXPERIMENT = "trnlab.experiment"

# Tags of the sweeps' experiment.
LAST_NUMBER = "trnlab.last_number"
CLEARED = "trnlab.cleared"
"""The deleted sweeps whose cases were deleted too."""

# Tags of a case's run.
SWEEP_ID = "sweep_id"
SERIES = "series"
CASE = "trnlab.case"
REGRESSION = "regression"
"""The state, on the one run that stands for the regression."""
POSITION = "trnlab.position"

# Metric of both.
SWEEP_NUMBER = "sweep_no"

# Metrics of a case.
DELTA = "delta_pct"
SEVERITY = "severity"
HISTORY = "history/"
"""Starts the name of a gated figure whose step is the sweep's number."""

# Starts the name of a sweep's parameter that lists cases.
LISTED = "cases."

# Metric of a sweep, logged once its results and their index are stored.
CASES = "cases"

# Artifacts of a sweep.
RESULTS = "results.jsonl"
INDEX = "index.jsonl"
PROVENANCE = "provenance.json"
PINS = "requirements.txt"
SUMMARY = "summary.md"
REPORT = "report.html"
WHEEL = "wheel"
SUITES = "suites"
MANIFEST = "files.json"

# Artifacts of a case.
RESULT = "result.json"
FINDINGS = "findings.json"
SAMPLES = "samples.json"
TIMELINE = "timeline.png"

FRONT_PAGE = "front-page.html"

OWN_DESCRIPTION_LENGTH = 4000
NAME_LENGTH = 250
VALUE_LENGTH = 5000
_PLAIN_KEY = re.compile(r"[\w-][\w. -]{0,199}", re.ASCII)


def series_key(series: Series) -> str:
    """A digest to search by: MLflow's filters have no escape for quotes, and its values are cut."""
    is_masked = series.digest != case_digest(series.case)
    return digest(json.dumps([series.digest if is_masked else series.case, *series.setup]))


def case_key(series: Series, formerly: Sequence[str]) -> str:
    """The same for all of a case's results, in either format and under any of its ids."""
    return series_key(series.of_case(formerly[-1]) if formerly else series)


def stored_key(result: Result, run_format: int) -> str:
    """The key under which a run has this result. In format 1, an estimate's method named its model."""
    if run_format > 1 or not result.model_version:
        return series_key(result.series)
    method = f"model {result.model_version}" + ("" if result.checked else ", no arithmetic")
    return series_key(replace(result.series, method=method))


def source_artifact(name: str) -> str:
    """Where a run keeps one of the user's files, which may lie above the project."""
    return "/".join([SUITES, *("_up_" if part == ".." else part for part in name.split("/"))])


def key(name: str) -> str:
    """The name if MLflow takes it as a key, else a likeness that no other name shares."""
    if _PLAIN_KEY.fullmatch(name):
        return name
    return f"{re.sub(r'[^A-Za-z0-9-]', '_', name)[:100]}_{digest(ascii(name))[:8]}"


def value(text: object, length: int = VALUE_LENGTH) -> str:
    """Text that PostgreSQL takes as well as SQLite: short enough, and without NUL."""
    plain = str(text).replace("\0", "\\0")
    return plain if len(plain) <= length else f"{plain[: length - 1]}…"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
