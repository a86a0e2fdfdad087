"""The repository's acceptances as files, and as the text that carries one from a CI job to its author."""

from __future__ import annotations

import base64
import hashlib
import re
import tomllib
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import tomli_w
from pydantic import TypeAdapter, ValidationError

from trnlab import vcs
from trnlab.cases.errors import UsageError
from trnlab.cases.result import Result
from trnlab.files import write_atomically
from trnlab.gate import steps
from trnlab.gate.records import Entry, Grant, Record

FOLDER = "trnlab-accepted"
_HEADING = "# Written by `trnlab accept`. Commit it with the change. Each pair holds a figure before and after.\n"
_LONGEST_TOKEN = 100_000
"""Linux takes an argument of at most 128 KiB."""
_LARGEST_UNPACKED = 16 << 20
_ENTRIES = TypeAdapter(list[Entry])


def in_checkout(root: Path) -> list[Grant]:
    """Those of the project at `root`, committed or not."""
    paths, tree = sorted((root / FOLDER).glob("*.toml")), vcs.Tree(root)
    return [
        grant
        for path, blob in zip(paths, tree.blobs(paths), strict=True)
        for grant in _grants(path, path.read_bytes(), tree.is_committed(path, blob))
    ]


def at_commit(root: Path, commit: str) -> list[Grant]:
    """A damaged record is passed over, since the change under test may be the one that repairs it."""
    grants: list[Grant] = []
    for name, text in vcs.files_at(root, commit, f"{FOLDER}/").items():
        with suppress(UsageError):
            grants += _grants(root / name, text.encode(), committed=True) if name.endswith(".toml") else ()
    return grants


def write(root: Path, record: Record) -> Path:
    """Every record has a name of its own, so two branches never conflict over one."""
    content = record.model_dump(exclude_defaults=True)
    first = ("case", "lnc", "metric", "change", "before", "after")
    entries = [{name: entry[name] for name in first if name in entry} | entry for entry in content.pop("accepted")]
    text = _HEADING + tomli_w.dumps({"format": record.format, **content})
    text += "".join(f"\n[[accepted]]\n{_table(entry)}" for entry in entries)
    words = "-".join(re.findall("[a-z0-9]+", record.reason.lower()))[:40].strip("-")
    digest = hashlib.sha256(text.encode()).hexdigest()[:8]
    path = root / FOLDER / f"{'-'.join(filter(None, [f'{record.time:%Y-%m-%d}', words, digest]))}.toml"
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, [text])
    return path


def entries_of(results: Iterable[Result]) -> list[Entry]:
    return [Entry.of(result, each) for result in results for each in result.verdicts if each.outcome == "regressed"]


def as_token(entries: Sequence[Entry]) -> str:
    """With fewer lines, or else nothing, if a command line could not hold it."""
    for most in (steps.MAX_LINES, 8, 1):
        data = _ENTRIES.dump_json([steps.shortened(entry, most) for entry in entries], exclude_defaults=True)
        if len(token := base64.urlsafe_b64encode(zlib.compress(data, 9)).decode().rstrip("=")) <= _LONGEST_TOKEN:
            return token
    return ""


def from_token(token: str) -> list[Entry]:
    unpacker = zlib.decompressobj()
    with suppress(ValueError, zlib.error):
        data = unpacker.decompress(base64.urlsafe_b64decode("".join(token.split()) + "==="), _LARGEST_UNPACKED)
        if unpacker.eof:
            return _ENTRIES.validate_json(data)
    raise UsageError("--record is not whole: copy all of it from the job's log or summary")


def _table(fields: dict[str, object]) -> str:
    """A pair stays on one line, where the library would give it four."""
    lines = fields.pop("lines", [])
    assert isinstance(lines, list)
    text = "".join(
        f"{name} = {list(value)!r}\n" if isinstance(value, tuple) else tomli_w.dumps({name: value})
        for name, value in fields.items()
    )
    return text + "".join(f"\n[[accepted.lines]]\n{_table(line)}" for line in lines)


def _grants(path: Path, content: bytes, committed: bool) -> Iterator[Grant]:
    try:
        record = Record.model_validate(tomllib.loads(content.decode("utf-8-sig")))
    except ValidationError as error:
        detail = error.errors()[0]
        raise _damaged(path, f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}") from None
    except ValueError as error:
        raise _damaged(path, str(error)) from None
    return (Grant(entry, record, f"{FOLDER}/{path.name}", committed) for entry in record.accepted)


def _damaged(path: Path, problem: str) -> UsageError:
    return UsageError(
        f"the acceptance {path} is damaged, or is from a newer trnlab ({problem}). "
        "Restore it from git, or delete it and accept the regression again"
    )
