"""What a sweep hands to its caller: its outcome, and the files that it writes outside the store."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import TracebackType
from typing import IO, Self

from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.cases.result import Result
from trnlab.files import remove_output, replace_output
from trnlab.privacy.redaction import Redactor
from trnlab.privacy.secrets import scrub
from trnlab.report import junit, markdown
from trnlab.report.summary import Summary

AnyPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Outcome:
    """A sweep that ran to its end."""

    exit_status: int
    """The command's."""
    run_id: str
    headline: str
    problem: str
    """With exit status 2 or 3: what was wrong with the sweep as a whole."""
    _lines: Sequence[bytes] = field(repr=False)

    @cached_property
    def results(self) -> list[Result]:
        """In the order in which they finished."""
        return _unpacked(self._lines)


class Outputs:
    """However a sweep ends, `--results` and `--junit` are absent or tell of this sweep, and of what stopped it."""

    def __init__(self, results: AnyPath | None, junit: AnyPath | None) -> None:
        self._results, self._junit = (Path(path).absolute() if path else None for path in (results, junit))
        self._stream: IO[str] | None = None
        self._lines: list[bytes] = []
        self._awaited: dict[tuple[str, int], Result] = {}

    def __enter__(self) -> Self:
        """A bad path costs no run."""
        clear_outputs({"--results": self._results, "--junit": self._junit})
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is not None:
            with suppress(UnfitEnvironmentError):  # the first error is the one to report
                self._record_failure(error)
        with suppress(OSError):
            if self._stream:
                self._stream.close()

    def expect(self, blanks: Iterable[Result]) -> None:
        self._awaited = {blank.key: blank for blank in blanks}

    def add(self, result: Result) -> None:
        """The file is this sweep's own once it is open, so two sweeps never mix their lines."""
        line = result.line()
        self._lines.append(zlib.compress(line.encode(), 1))
        self._awaited.pop(result.key, None)
        if self._results:
            with _writing(self._results):
                if self._stream is None:
                    remove_output(self._results)
                    self._stream = self._results.open("w", encoding="utf-8")
                self._stream.write(line)
                self._stream.flush()

    def replace(self, results: Iterable[Result]) -> None:
        if self._stream:
            self._stream.close()
        self._stream, self._lines = None, []
        for result in results:
            self.add(result)

    def conclude(self, summary: Summary) -> Outcome:
        self._write_junit(summary)
        if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
            with _writing(Path(step_summary)), Path(step_summary).open("a", encoding="utf-8") as file:
                file.write(markdown.render(summary) + "\n")
        run_id = summary.sweep.run_id if summary.sweep else ""
        status = summary.exit_status
        return Outcome(status, run_id, str(summary.headline), summary.fault if status > 1 else "", self._lines)

    def _record_failure(self, error: BaseException) -> None:
        cause = (
            "the sweep was interrupted" if isinstance(error, KeyboardInterrupt) else scrub(str(error) or repr(error))
        )
        redactor = Redactor()
        for blank in list(self._awaited.values()):
            self.add(redactor.result(blank.model_copy(update={"message": f"no result: {cause}"})))
        if self._junit:
            self._write_junit(Summary(_unpacked(self._lines), problem=cause))

    def _write_junit(self, summary: Summary) -> None:
        if self._junit:
            with _writing(self._junit):
                replace_output(self._junit, junit.render(summary))


def clear_outputs(by_flag: Mapping[str, AnyPath | None]) -> None:
    """Remove what an earlier command left, and refuse paths that cannot be written."""
    paths = {flag: Path(path) for flag, path in by_flag.items() if path is not None}
    for path in paths.values():
        with _writing(path, UsageError):
            remove_output(path)
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise UsageError(f"{' and '.join(paths)} name the same file")


def _unpacked(lines: Iterable[bytes]) -> list[Result]:
    return [Result.model_validate_json(zlib.decompress(line)) for line in lines]


@contextmanager
def _writing(path: Path, problem: type[Exception] = UnfitEnvironmentError) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise problem(f"cannot write {path}: {error.strerror}") from None
