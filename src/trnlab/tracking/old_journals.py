"""Holding a journal of format 1, which took files and text unfiltered, to today's rule before it is uploaded."""

from __future__ import annotations

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from trnlab import settings, vcs
from trnlab.cases.reads import LAB, is_installed
from trnlab.cases.result import Result
from trnlab.files import write_atomically
from trnlab.privacy.aside import set_aside
from trnlab.privacy.policy import HOLDS_SECRET, Policy
from trnlab.privacy.redaction import ARRAYS, PRIVATE_LINE, Redactor
from trnlab.privacy.secrets import Scrubber
from trnlab.tracking import layout, snapshot, wheel
from trnlab.tracking.journal import Journal
from trnlab.tracking.provenance import Provenance, SourceFile

_UNCHECKABLE = ("stdout.txt", "stderr.txt", *ARRAYS)
"""Format 1 recorded neither which data a case read nor which secrets its environment held."""
_QUOTING = (".json", ".log", ".txt")


def upgrade(journal: Journal, root: Path) -> None:
    """Every step can be repeated, and the format is raised last."""
    policy, provenance = Policy(root, settings.load(root).store_files), journal.provenance
    redactor, suites = Redactor(), journal.artifacts / layout.SUITES
    copies = {path.relative_to(suites).as_posix(): path for path in sorted(suites.rglob("*")) if path.is_file()}
    base = Path(provenance.top) if provenance.top else _base(policy, copies)
    is_ours = not provenance.commit or bool(vcs.resolve(root, provenance.commit))
    for name, copy in copies.items():
        if copy.name == "pyproject.toml":
            copy.write_bytes(snapshot.own_table(copy) or b"")
        reason = (
            _objection(policy, base / name, imported=name in provenance.suites) if is_ours else "it is unknown here"
        )
        if reason := reason or (HOLDS_SECRET if Scrubber().finds_secret(copy.read_bytes()) else ""):
            provenance.sources[name] = SourceFile(sha256=snapshot.sha256(copy), withheld=reason)
            if copy.suffix == ".py":
                redactor.withhold_source(base / name, copy)
    _rewrite_results(journal, redactor, policy, {base / name for name in provenance.sources})
    _rewrite_provenance(journal, provenance.model_copy(update={"top": str(base)}))
    for name in provenance.sources.keys() & copies.keys():
        copies[name].unlink()
    for name in (layout.REPORT, layout.SUMMARY):  # `trnlab report` makes them again from the results
        (journal.artifacts / name).unlink(missing_ok=True)
    if any(map(wheel.has_withheld_files, (journal.artifacts / layout.WHEEL).glob("*.whl"))):
        shutil.rmtree(journal.artifacts / layout.WHEEL)
    journal.update(format=layout.FORMAT)


def _base(policy: Policy, names: Iterable[str]) -> Path:
    """Format 1 named files from the lowest folder that held them all, and did not record that folder."""
    below = sorted({path.parent for path in policy.tree.visible() if path.suffix == ".py" and policy.tree.tracks(path)})
    folders = [policy.root, *policy.root.parents, *below]
    return max(folders, key=lambda folder: sum((folder / name).is_file() for name in names))


def _objection(policy: Policy, path: Path, *, imported: bool) -> str:
    return policy.objection(path, imported=imported) if path.is_file() else "it is no longer on the disk"


def _rewrite_results(journal: Journal, redactor: Redactor, policy: Policy, withheld: set[Path]) -> None:
    def is_private(file: Path) -> bool:
        is_public = is_installed(file) or file.is_relative_to(LAB) or "trnlab_kernels" in file.parts
        return file in withheld or not (is_public or not _objection(policy, file, imported=True))

    lines = {(line.file, line.text) for result, _ in journal.read() for line in result.profile}
    private = {file for file in dict(lines) if is_private(policy.root / file)}
    quotes = sorted({text for file, text in lines if file in private and text}, key=len, reverse=True)

    def cleaned(result: Result) -> Result:
        notes = filter(
            None, (_clean_file(path, redactor, bool(withheld or quotes)) for path in result.artifacts.values())
        )
        fields = result.model_dump(exclude={"artifacts"})
        for line in fields["profile"]:
            line["text"] = "" if line["file"] in private else line["text"]
        fields |= {name: _without(quotes, fields[name]) for name in ("message", "verdicts", "findings")}
        if note := "; ".join(notes):
            fields["details"]["not_stored"] = note
        return redactor.result(Result.model_validate(fields))

    journal.rewrite(map(cleaned, journal.results()))


def _clean_file(path: Path, redactor: Redactor, has_private_source: bool) -> str:
    """Mask one of a result's files in place, or take it out and say so."""
    masked = path.with_name(f"{path.name}.masked")
    unsafe = path.name.endswith(_UNCHECKABLE) or (has_private_source and path.suffix in _QUOTING)
    if not unsafe and not redactor.copy(path, masked):
        masked.replace(path)
        return ""
    copy = set_aside(path)
    path.unlink()
    return f"{path.name} is not stored: 0.1.0 wrote it unfiltered" + (f" (a local copy is {copy})" if copy else "")


def _rewrite_provenance(journal: Journal, provenance: Provenance) -> None:
    texts = Scrubber().data(provenance.model_dump(include={"options", "user", "versions", "subject", "top"}))
    write_atomically(
        journal.artifacts / layout.PROVENANCE, [provenance.model_copy(update=texts).model_dump_json(indent=1)]
    )


def _without(quotes: list[str], data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _without(quotes, value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_without(quotes, value) for value in data]
    for quote in quotes if isinstance(data, str) else ():
        data = data.replace(quote, PRIVATE_LINE)
    return data
