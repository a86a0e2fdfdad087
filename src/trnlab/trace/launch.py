"""The trace of one launch, and its file."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from os import PathLike
from pathlib import Path

from trnlab.trace.contents import Contents

Location = str | PathLike[str]
IsPrivate = Callable[[str], bool]


class TraceError(ValueError):
    """A file is not a trace, or is a damaged one."""


class NewerTraceError(TraceError):
    """A later trnlab wrote this trace, in a format that this one does not know."""


class Trace(Contents):
    """What a launch did: facts, not prices."""

    def to_bytes(self, root: Location | None = None, private: IsPrivate | None = None) -> bytes:
        """The trace as a file's content, with no tensor values and no run-time indices. Equal traces give equal bytes.

        Files under `root` are named relative to it. Where `private` is true of a file's name, as it stands in the
        stacks, the text of that file's statements and findings is left out.
        """
        from trnlab.trace import encoding  # pydantic is slow to import, and most launches are never saved

        return encoding.encode(self, root, private)

    def save(self, path: Location, root: Location | None = None, private: IsPrivate | None = None) -> str:
        """Write `to_bytes` to a file, and return its digest."""
        data = self.to_bytes(root, private)
        Path(path).write_bytes(data)
        return digest(data)


def digest(data: bytes) -> str:
    """The name under which to store a trace's bytes."""
    return hashlib.sha256(data).hexdigest()


def from_bytes(data: bytes, root: Location | None = None, name: str = "the data") -> Trace:
    """The reverse of `Trace.to_bytes`. Relative file names are put under `root`, if one is given."""
    from trnlab.trace import decoding, file_format

    try:
        return decoding.decode(file_format.unpack(data), Trace, root)
    except file_format.UnknownFormatError as newer:
        raise NewerTraceError(f"{name} is a trace of {newer}; upgrade trnlab to read it") from None
    except (ValueError, LookupError) as problem:
        raise TraceError(f"{name} is damaged, or is not a trace: {problem}") from None


def load(path: Location, root: Location | None = None) -> Trace:
    """Read a saved trace. It is plain data: loading runs no code, and needs neither the kernel nor its source."""
    return from_bytes(Path(path).read_bytes(), root, str(path))
