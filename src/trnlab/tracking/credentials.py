"""Keep credentials out of everything that is printed or stored."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

MASK = "***"
_SHORTEST_SECRET = 8
"""A shorter value is too likely to be an ordinary word or number, so it is masked inside URIs only."""

# Up to the last `@`, because people type passwords that hold `@`, `/` or `#` without escaping them.
_USER_INFO = re.compile(r"(?<=://)(?:[^\s/:@\"'<>\\]*:(?!\d+/)[^\s\"'<>\\]*|[^\s/@\"'<>\\]+)@")
_QUERY_SECRET = re.compile(
    r"([?&;][\w.-]{0,40}(?:token|password|passwd|pwd|secret|signature|credential|(?:api|[_-]|\b)key|sig|auth)=)[^\s&\"'<>\\]+",
    re.I,
)
_SECRET_VARIABLE = re.compile(r"(?:^|_)(?:TOKEN|PASSWORD|PASSWD|SECRET|(?:ACCESS|API|SECRET)_KEY(?:_ID)?)$")

_TEXT_SUFFIXES = {"", ".csv", ".err", ".html", ".json", ".jsonl", ".log", ".md", ".out", ".py", ".toml", ".txt", ".xml"}

_known: set[str] = set()


def split_uri(uri: str) -> tuple[str, str]:
    """The URI as it is safe to show, and as a client needs it. Its password is masked wherever it turns up later."""
    scheme, _, rest = uri.partition("://")
    user_info, at, address = rest.rpartition("@")
    if not at:
        return scrub(uri), uri
    parts = [unquote(part) for part in user_info.split(":", 1)]
    escaped = [quote(part, safe="") for part in parts]
    _known.update((user_info.split(":", 1)[-1], parts[-1], escaped[-1]))
    return scrub(f"{scheme}://{address}"), f"{scheme}://{':'.join(escaped)}@{address}"


class Scrubber:
    """Masks credentials in URIs, and the values of the secrets that this process knows."""

    def __init__(self) -> None:
        from_environment = {value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)}
        secrets = (secret for secret in _known | from_environment if len(secret) >= _SHORTEST_SECRET)
        self._secrets = sorted(secrets, key=len, reverse=True)

    def text(self, text: str) -> str:
        if "://" in text:
            text = _QUERY_SECRET.sub(rf"\1{MASK}", _USER_INFO.sub(f"{MASK}@", text))
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text

    def data(self, data: Any) -> Any:
        """The same nested dictionaries and lists, with every string value scrubbed."""
        if isinstance(data, str):
            return self.text(data).encode(errors="backslashreplace").decode()  # a lone surrogate cannot be stored
        if isinstance(data, dict):
            return {key: self.data(value) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return [self.data(value) for value in data]
        return data

    def copy(self, source: Path, target: Path) -> None:
        """Copy a file, scrubbing it if it is text."""
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.suffix not in _TEXT_SUFFIXES:
            shutil.copyfile(source, target)
            return
        with (
            source.open(encoding="utf-8", errors="surrogateescape", newline="") as reader,
            target.open("w", encoding="utf-8", errors="surrogateescape", newline="") as writer,
        ):
            while lines := reader.readlines(1 << 20):
                writer.write(self.text("".join(lines)))


def scrub(text: str) -> str:
    """The text without credentials."""
    return Scrubber().text(text)
