"""A project as a stored sweep saw it, put together again in a folder."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from trnlab import vcs
from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.cases.result import Result
from trnlab.execution.workplace import Workplace
from trnlab.tracking import layout, lookup
from trnlab.tracking.connection import Connection, format_of
from trnlab.tracking.provenance import Provenance
from trnlab.tracking.snapshot import on_disk

_COMMITTED = "committed"


@dataclass(frozen=True)
class Original:
    """A stored sweep, or one case of it, with its files in `folder`."""

    run_id: str
    provenance: Provenance
    results: list[Result]
    one_case: bool
    folder: Path
    withheld: dict[str, Path] = field(default_factory=dict)
    """The files that it read and that were not stored, where this disk has them."""

    @property
    def is_measured(self) -> bool:
        return "device" in self.provenance.options


class Rebuilt(NamedTuple):
    top: Path
    workdir: Path
    python_path: list[Path]


def fetch(connection: Connection, run: str, folder: Path) -> Original:
    with connection.explained():
        sweep, case = lookup.find(connection, run)
        no_wheel = f"sweep {sweep.info.run_id} has no wheel to reproduce it from"
        if layout.PRUNED in sweep.data.tags:  # some S3 stores go on listing the emptied folders
            raise UsageError(f"{no_wheel}: it was pruned")
        record, wheels, _ = (
            connection.download(sweep, name, folder) for name in (layout.PROVENANCE, layout.WHEEL, layout.SUITES)
        )
        if not record or not wheels:
            raise UsageError(f"{no_wheel}: run `trnlab sync` where it ran")
        results = list(lookup.results(connection, sweep))
    if case:
        results = [
            result for result in results if layout.stored_key(result, format_of(sweep)) == case.data.tags[layout.SERIES]
        ]
    if not results:
        raise UsageError(f"run {run} has no result to reproduce")
    run_id, provenance = sweep.info.run_id, Provenance.model_validate_json(record.read_bytes())
    top = vcs.Tree(connection.root).top
    _fetch_tracked_data(provenance, top, folder / _COMMITTED)
    withheld = _find_withheld(run_id, provenance, top, folder / _COMMITTED)
    return Original(run_id, provenance, results, bool(case), folder, withheld)


def rebuild(original: Original) -> Rebuilt:
    """The project as the sweep saw it: the stored files, the withheld ones from this disk, and the commit's data."""
    provenance, folder = original.provenance, original.folder
    names = [*provenance.sources, *provenance.python_path, provenance.workdir]
    top = folder.joinpath(*["tree"] * (1 + max(name.split("/").count("..") for name in names)))
    top.parent.mkdir(parents=True, exist_ok=True)
    if (folder / layout.SUITES).exists():
        shutil.copytree(folder / layout.SUITES, top)
    for name in provenance.sources:
        source, target = original.withheld.get(name) or folder / layout.source_artifact(name), top / name
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.suffix == ".py":  # a link would lead its imports back to today's checkout
                shutil.copyfile(source, target)
            else:
                target.symlink_to(source)
    for file in filter(Path.is_file, (folder / _COMMITTED).rglob("*")):
        if not os.path.lexists(target := top / file.relative_to(folder / _COMMITTED)):
            target.parent.mkdir(parents=True, exist_ok=True)
            target.symlink_to(file)
    (folder / "packages").mkdir()
    for package, name in provenance.package_folders.items():
        (folder / "packages" / package).symlink_to(top / name)
    (workdir := top / provenance.workdir).mkdir(parents=True, exist_ok=True)
    return Rebuilt(top, workdir, [*(top / root for root in provenance.python_path), folder / "packages"])


@contextmanager
def workplace(connection: Connection, run: str, today: Workplace) -> Iterator[Workplace]:
    """For running a stored sweep's source on today's lab, where git does not have it."""
    if not connection.database:  # whoever can write to a server must not get code run by it
        raise UsageError("the sweep is no commit of this checkout, and source from a server is never run")
    with tempfile.TemporaryDirectory(prefix="trnlab-") as folder:
        top, cwd, paths = rebuild(fetch(connection, run, Path(folder).resolve()))
        yield replace(today, cwd=cwd, top=top, paths=tuple(map(str, paths)), original=today.top)


def _fetch_tracked_data(provenance: Provenance, top: Path, folder: Path) -> None:
    """Compiled code reads files unobserved, so the run may lack some. Source and settings are always seen."""
    if provenance.format == 1 or not provenance.commit or not vcs.resolve(top, provenance.commit):
        return
    # If git cannot check it out, the stored files may well be enough.
    with suppress(UnfitEnvironmentError), vcs.worktree(top, provenance.commit) as twin:
        tree = vcs.Tree(twin.root)
        for path in filter(tree.tracks, tree.visible()):
            if path.suffix != ".py" and path.name != "pyproject.toml":
                (copy := folder / tree.name(path)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, copy)


def _find_withheld(run_id: str, provenance: Provenance, top: Path, committed: Path) -> dict[str, Path]:
    withheld = {name: source for name, source in provenance.sources.items() if source.withheld}
    found = {name: on_disk(name, source, [top, Path(provenance.top), committed]) for name, source in withheld.items()}
    if lacking := [f"{name} (SHA-256 {withheld[name].sha256[:16]})" for name, path in found.items() if path is None]:
        raise UnfitEnvironmentError(
            f"sweep {run_id} read files that were not stored with it, and {top} does not have them as they were: "
            + ", ".join(lacking)
        )
    return {name: path for name, path in found.items() if path}
