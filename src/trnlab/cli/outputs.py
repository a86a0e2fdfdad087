"""The files that a sweep writes outside the store."""

from __future__ import annotations

import os
from pathlib import Path

from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.cases.result import Result


class Outputs:
    """Empties the files at once, so that a bad path costs no run and an earlier run's file is never taken for new."""

    def __init__(self, results: Path | None, junit: Path | None) -> None:
        self._results = results and results.absolute()
        self.junit = junit and junit.absolute()
        summary = os.environ.get("GITHUB_STEP_SUMMARY")
        self.step_summary = Path(summary) if summary else None
        for path in filter(None, (self._results, self.junit)):
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(b"")
            except OSError as error:
                raise UsageError(f"cannot write {path}: {error.strerror}") from None

    def add_result(self, result: Result) -> None:
        _append(self._results, result.model_dump_json(exclude={"artifacts"}) + "\n")

    def add_junit(self, xml: str) -> None:
        _append(self.junit, xml)

    def add_step_summary(self, markdown: str) -> None:
        _append(self.step_summary, markdown + "\n")


def _append(path: Path | None, text: str) -> None:
    if path is None:
        return
    try:
        with path.open("a", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UnfitEnvironmentError(f"cannot write {path}: {error.strerror}") from None
