"""Taking out of results, their files and reports whatever may not be stored."""

from __future__ import annotations

import mmap
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from trnlab import trace
from trnlab.cases.result import Result, case_digest
from trnlab.privacy.aside import set_aside
from trnlab.privacy.policy import HOLDS_SECRET
from trnlab.privacy.secrets import Scrubber, is_text
from trnlab.timing import LineCost

PRIVATE_LINE = "(source not stored)"
ARRAYS = (".npz", ".npy")
_SHORTEST_LINE = 8
_TRACE = ".trace"
_OWN_FIELDS = {
    *("run_id", "case_digest", "backend", "machine", "method", "model_version", "status", "code_hash", "traces"),
    *("inputs", "kind", "rule", "severity", "op", "engine", "metric", "outcome", "reason", "compared_with"),
    *("baseline_commit", "since_commit", "accepted_in", "acceptances"),
}
"""They hold trnlab's own words, which a password that happens to be one of them must not damage."""
_RECORDS = ("findings", "profile", "measured_profile", "verdicts")


class Redactor:
    """Masks secrets, and keeps the content of withheld files from being stored by a detour."""

    def __init__(self, is_vouched_for: Callable[[], bool] = lambda: False) -> None:
        """`is_vouched_for` says whether the settings cover what the user's code may have read unobserved."""
        self._is_vouched_for = is_vouched_for
        self._sources: set[str] = set()
        self._lines: set[str] = set()
        self._data = ""

    def withhold_source(self, path: Path, copy: Path | None = None) -> None:
        """`copy` has the file as it was read, if it may have changed since."""
        self._sources |= {str(path), str(path.resolve())}
        lines = map(str.strip, (copy or path).read_text(encoding="utf-8", errors="replace").splitlines())
        self._lines.update(line for line in lines if len(line) >= _SHORTEST_LINE)

    def withhold_data(self, name: str) -> None:
        self._data = self._data or name

    def without_private_source(self, result: Result) -> Result:
        if not self._sources:
            return result
        lines = {name: list(map(self._without_text, getattr(result, name))) for name in ("profile", "measured_profile")}
        return result.model_copy(update={**lines, "message": self._unquoted(result.message)})

    def result(self, result: Result) -> Result:
        """The result as it may be stored, without its local files."""
        scrubber = Scrubber()
        fields = self.without_private_source(result).model_dump(exclude={"artifacts"})
        records = {name: [_scrubbed(record, scrubber) for record in fields.pop(name)] for name in _RECORDS}
        stored = Result.model_validate(_scrubbed(fields, scrubber) | records)
        if stored.case != result.case:
            stored.case_digest = result.case_digest or case_digest(result.case)
        return stored

    def text(self, text: str) -> str:
        return Scrubber().data(text)

    def copy(self, source: Path, target: Path, unseen: str = "") -> str:
        """Copy one of a result's files, or say why it must stay here. Text is masked; nothing else is altered.

        `unseen` names the ways in which the case may have got data without opening a file through Python.
        """
        if source.suffix in ARRAYS and (reason := self._objection_to_arrays(unseen)):
            return f"{reason} (a local copy is {copy})" if (copy := set_aside(source)) else reason
        if source.suffix == _TRACE and self._sources:
            target.parent.mkdir(parents=True, exist_ok=True)
            trace.load(source, Path.cwd()).save(target, Path.cwd(), self._is_private)
            return ""
        with source.open("rb") as file:
            if not (as_text := is_text(file.read(8192))):
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                    if Scrubber().finds_secret_in_binary(content):
                        return HOLDS_SECRET
        target.parent.mkdir(parents=True, exist_ok=True)
        if as_text:
            text = source.read_bytes().decode(errors="surrogateescape")
            target.write_bytes(Scrubber().text(self._unquoted(text)).encode(errors="surrogateescape"))
        else:
            shutil.copyfile(source, target)
        return ""

    def _objection_to_arrays(self, unseen: str) -> str:
        if self._data:
            return f"its arrays may come from {self._data}, which is not stored"
        if unseen and not self._is_vouched_for():
            return f"its arrays may have been read through {unseen}, from data that store_files does not list"
        return ""

    def _is_private(self, file: str) -> bool:
        """A path on another machine is known by its name alone."""
        same_name = any(Path(source).name == Path(file).name for source in self._sources)
        return file in self._sources or (same_name and not Path(file).exists())

    def _without_text(self, line: LineCost) -> LineCost:
        def blanked(place: Any) -> Any:
            return replace(place, text="") if place.file in self._sources else place

        calls = tuple(replace(call, stack=tuple(map(blanked, call.stack))) for call in line.calls)
        return replace(blanked(line), calls=calls)

    def _unquoted(self, text: str) -> str:
        """Tracebacks, warnings and compilers quote whole lines."""
        if not self._lines:
            return text
        lines = ((line, line.strip()) for line in text.split("\n"))
        return "\n".join(line.replace(bare, PRIVATE_LINE) if bare in self._lines else line for line, bare in lines)


def has_arrays(result: Result) -> bool:
    return any(path.suffix in ARRAYS for path in result.artifacts.values())


def _scrubbed(fields: dict[str, Any], scrubber: Scrubber) -> dict[str, Any]:
    return {name: value if name in _OWN_FIELDS else scrubber.data(value) for name, value in fields.items()}
