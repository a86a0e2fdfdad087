"""The user's files that a sweep read: which are stored with it, which are only named, and which match the commit."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import tomli_w

from trnlab import settings
from trnlab.cases import sources
from trnlab.cases.mentions import named_data, named_paths
from trnlab.cases.reads import LAB, Read, Stamp, import_roots, stamp
from trnlab.gate import Code
from trnlab.privacy.policy import HOLDS_SECRET, Policy
from trnlab.privacy.redaction import Redactor
from trnlab.privacy.secrets import Scrubber
from trnlab.tracking import layout, wheel
from trnlab.tracking.provenance import Provenance, SourceFile

_PYPROJECT = "pyproject.toml"
_UNKNOWN_BLOB = "?"


class Snapshot:
    """Files are copied to `folder` when they are first seen, so that a later edit cannot change what is stored."""

    def __init__(self, policy: Policy, suites: Sequence[str], folder: Path) -> None:
        self.redactor = Redactor(self._is_vouched_for)
        self.reads: dict[Path, Read] = {}
        self.sources: dict[str, SourceFile] = {}
        self.settings: dict[Path, Path] = {}
        """For each `pyproject.toml`, its copy with trnlab's table alone."""
        self.secret_names: set[str] = set()
        """The variables whose values kept a file out."""
        self._policy, self._suites, self._folder = policy, suites, folder
        self._started_ns = time.time_ns()
        self._files: dict[str, Path] = {}
        self._blobs: dict[Path, str] = {}
        self._lab_imports: set[str] = set()
        self._wheel: Path | None = None
        self._left_out_of_wheel: set[str] = set()
        self._keep_settings(policy.root / _PYPROJECT)
        for path in (path for paths in policy.listed_files().values() for path in paths):
            self._keep(path, imported=False)

    def add(self, reads: Iterable[Read]) -> bool:
        """Take in what a worker read, and say whether any of it is news."""
        fresh = []
        for read in filter(self._is_an_input, reads):
            known = self.reads.get(read.path)
            if known is None or (read.ran and not known.ran):
                self.reads[read.path] = read
                fresh.append(read)
            if read.path.is_relative_to(self._policy.top) and read.stamp != (
                known.stamp if known else stamp(read.path)
            ):
                self._blobs[read.path] = _UNKNOWN_BLOB
        present = [read for read in fresh if stamp(read.path)]
        own = [r.path for r in present if r.path.is_relative_to(self._policy.top) and r.path not in self._blobs]
        self._blobs.update(zip(own, self._policy.tree.blobs(own), strict=True))
        for read in present:
            self._take(read)
        return bool(fresh)

    @property
    def wheel(self) -> Path:
        if self._wheel is None or self._left_out_of_wheel & self._lab_imports:
            self._wheel, self._left_out_of_wheel = wheel.pack(self._folder / layout.WHEEL, self._lab_imports)
            self._lab_imports -= self._left_out_of_wheel
        return self._wheel

    def added_to(self, provenance: Provenance, *, edited: bool) -> Provenance:
        """The record with the files as far as they are known. `edited` says that tracked files were edited."""
        roots, packages = import_roots(read for read in self.reads.values() if not _is_in_wheel(read))
        suites = {sources.suite_name(s): self._name(Path(s)) if sources.is_file(s) else s for s in self._suites}
        facts: dict[str, object] = {
            "suites": list(suites.values()),
            "suite_sources": suites,
            "top": Scrubber().text(str(self._policy.top)),
            "sources": dict(self.sources),
            "python_path": [self._name(root) for root in roots],
            "package_folders": {name: self._name(folder) for name, folder in packages.items()},
            "workdir": self._name(Path.cwd()),
            "files": {**self._files, f"{layout.WHEEL}/{self.wheel.name}": self.wheel},
        }
        if provenance.commit:
            code = self._code(edited)
            facts |= {"code": code if code.committed or code.uncommitted else None, "dirty": code.dirty}
        return provenance.model_copy(update=facts)

    def _code(self, edited: bool) -> Code:
        tree = self._policy.tree
        blobs = {path: _blob_now(blob, path, self.reads[path].stamp) for path, blob in self._blobs.items()}
        committed = {path: blob for path, blob in blobs.items() if tree.is_committed(path, blob)}
        uncommitted = {tree.name(path): blob for path, blob in blobs.items() if path not in committed}
        return Code(sorted(set(committed.values())), uncommitted, edited)

    def _is_an_input(self, read: Read) -> bool:
        """What appears outside the project while the sweep runs is the sweep's own scratch."""
        is_new = read.stamp is not None and read.stamp[1] > self._started_ns
        return bool(read.module) or read.path.is_relative_to(self._policy.top) or not is_new

    def _take(self, read: Read) -> None:
        path = read.path
        if _is_in_wheel(read):
            self._lab_imports.add(read.module)
        elif path.name == _PYPROJECT:
            self._keep_settings(path)
        elif not self._keep(path, imported=read.ran):
            self.redactor.withhold_data(self._name(path))  # a module may hold data too
            if read.ran and path.suffix == ".py":
                self.redactor.withhold_source(path)
        if read.ran and path.is_relative_to(self._policy.top) and not _is_in_wheel(read):
            for data in named_data(path):  # a library written in C or Rust opens files unseen
                if self._policy.objection(data, imported=False) or not self._keep(data, imported=False):
                    self.redactor.withhold_data(self._name(data))

    def _is_vouched_for(self) -> bool:
        """Whether the code that ran names data that the settings list, and none that must stay on this machine."""
        policy, is_listed = self._policy, False
        code = (read.path for read in self.reads.values() if read.ran and not _is_in_wheel(read))
        for named in {path for source in code for path in named_paths(source)}:
            for file in named.rglob("*") if named.is_dir() else [named]:
                if file.suffix not in (".py", ".pyc") and file.is_file():
                    source = self.sources.get(self._name(file))
                    if policy.objection(file, imported=False) or (source and source.withheld):
                        return False
                    is_listed |= policy.lists(file)
        return is_listed

    def _keep(self, path: Path, *, imported: bool) -> bool:
        """Record the file, and store it as it is if that is allowed."""
        name = self._name(path)
        if path.name == _PYPROJECT or layout.source_artifact(name) in self._files:
            return True
        objection = self._policy.objection(path, imported=imported) or self._stage(name, path.read_bytes())
        self.sources[name] = SourceFile(sha256=sha256(path), withheld=objection)
        return not objection

    def _keep_settings(self, path: Path) -> None:
        """The rest of that file belongs to other tools."""
        if path.is_relative_to(self._policy.top) and path.is_file() and (table := own_table(path)):
            name = self._name(path)
            if not self._stage(name, table):
                self.settings[path] = self._files[layout.source_artifact(name)]

    def _stage(self, name: str, content: bytes) -> str:
        if (scrubber := Scrubber()).finds_secret(content):
            self.secret_names |= scrubber.variables_in(content)
            return HOLDS_SECRET
        copy = self._files[layout.source_artifact(name)] = self._folder / layout.source_artifact(name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(content)
        return ""

    def _name(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._policy.top)).as_posix()


def own_table(pyproject: Path) -> bytes | None:
    table = settings.read_table(pyproject)
    return None if table is None else tomli_w.dumps({"tool": {"trnlab": table}}).encode()


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def on_disk(name: str, source: SourceFile, tops: Iterable[Path]) -> Path | None:
    """A file of an earlier sweep, below any of these folders, if it is still as it was."""
    paths = (Path(os.path.normpath(top / name)) for top in tops)
    return next((path for path in paths if path.is_file() and sha256(path) == source.sha256), None)


def withheld_note(files: Mapping[str, SourceFile]) -> str:
    reasons = [f"{name} ({source.withheld})" for name, source in files.items() if source.withheld]
    more = f" and {len(reasons) - 5:,} more" if len(reasons) > 5 else ""
    return f"Not stored with the run, but recorded by digest: {', '.join(reasons[:5])}{more}" if reasons else ""


def _blob_now(blob: str, path: Path, when_read: Stamp | None) -> str:
    """A worker that started later may have read the file after an edit, and crashed before it could say so."""
    return blob if stamp(path) == when_read else _UNKNOWN_BLOB


def _is_in_wheel(read: Read) -> bool:
    in_package = any(read.path.is_relative_to(LAB.with_name(package)) for package in wheel.PACKAGES)
    return in_package or read.module.partition(".")[0] == "trnlab"
