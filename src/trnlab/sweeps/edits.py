"""Which source files differ between two sweeps, as far as the rule for what may be stored lets a report quote them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache, cached_property

from trnlab import vcs
from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.gate import Sweep
from trnlab.privacy.policy import Policy
from trnlab.privacy.secrets import Scrubber
from trnlab.report.edits import Edit
from trnlab.settings import Settings
from trnlab.tracking import Store
from trnlab.tracking.provenance import SourceFile
from trnlab.tracking.snapshot import on_disk

MAX_CHARACTERS = 500_000
"""A larger file is generated, and comparing it would hold the report up."""


class Editions:
    """A file is left out if either sweep withheld it, or if it could not be stored today."""

    def __init__(self, store: Store, project: Settings) -> None:
        self._store, self._project = store, project
        self._sources, self._blobs = cache(self._read_sources), cache(self._read_blobs)
        self.between = cache(self._between)

    @cached_property
    def _policy(self) -> Policy:
        return Policy(self._project.root, self._project.store_files)

    def _between(self, before: Sweep, after: Sweep) -> list[Edit]:
        try:
            names = sorted(name for name in self._read_by(after) if name.endswith(".py"))
            changed = (name for name in names if self._differs(name, before, after))
            return [edit for name in changed if (edit := self._edit(name, before, after))]
        except (UnfitEnvironmentError, UsageError):  # the store cannot say what was withheld
            return []

    def _read_sources(self, sweep: Sweep) -> Mapping[str, SourceFile]:
        """A commit that was run as the baseline has no record."""
        try:
            return self._store.provenance(sweep.run_id).sources
        except UsageError:
            if self._store.has_run(sweep.run_id):
                raise
            return {}

    def _read_blobs(self, sweep: Sweep) -> dict[str, str]:
        if not sweep.commit or (sweep.dirty and not sweep.code):
            return {}
        return {**self._policy.tree.blobs_at(sweep.commit), **(sweep.code.uncommitted if sweep.code else {})}

    def _read_by(self, sweep: Sweep) -> set[str]:
        """The bundled kernels and suites are stored in trnlab's wheel, so only git names them."""
        read = {*sweep.code.committed, *sweep.code.uncommitted.values()} if sweep.code else set()
        return {*self._sources(sweep), *(name for name, blob in self._blobs(sweep).items() if blob in read)}

    def _differs(self, name: str, before: Sweep, after: Sweep) -> bool:
        then, now = self._sources(before).get(name), self._sources(after).get(name)
        if then and now:
            return then.sha256 != now.sha256
        return self._blobs(before).get(name) not in (None, self._blobs(after).get(name))

    def _edit(self, name: str, before: Sweep, after: Sweep) -> Edit | None:
        path = self._policy.top / name
        if path.is_file() and self._policy.objection(path.resolve() if ".." in path.parts else path, imported=True):
            return None
        old, new, scrubber = self._text(name, before), self._text(name, after), Scrubber()
        if old is None or new is None or any(len(t) > MAX_CHARACTERS or scrubber.text(t) != t for t in (old, new)):
            return None
        return Edit(name, old, new)

    def _text(self, name: str, sweep: Sweep) -> str | None:
        """From the disk if it still has the file as the sweep read it, else from git, else from the store."""
        tree, source, blob = self._policy.tree, self._sources(sweep).get(name), self._blobs(sweep).get(name)
        path = tree.top / name
        if source and source.withheld:
            return None
        if on_disk(name, source, [tree.top]) if source else path.is_file() and tree.blobs([path]) == [blob]:
            return path.read_text(encoding="utf-8", errors="replace")
        if blob and blob == tree.blobs_at(sweep.commit).get(name) and not path.is_symlink():
            return vcs.files_at(tree.top, sweep.commit, name).get(name)
        return self._store.source(sweep.run_id, name) if source else None
