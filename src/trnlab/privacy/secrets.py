"""Keep credentials out of everything that is printed or stored."""

from __future__ import annotations

import html
import json
import os
import re
from collections.abc import Mapping
from functools import lru_cache
from mmap import mmap
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

MASK = "***"
_LONG = 8
"""A secret of this length is masked wherever it stands. A shorter one could be a part of an ordinary word."""
_SHORTEST = 4

_SECRET_NAME = re.compile(
    r"passw(?:or)?d|passphrase|secret|credential|token(?!i[sz])|api_?key|access_?key|private_?key"
    r"|(?:(?<!by)(?<!com)pass|keys?|cookie|auth|authorization)(?![a-z])|(?<![a-z])(?:pat|pw|jwt|dsn)(?![a-z])"
    r"|(?<!^)(?<!^old)pwd|(?<![a-z])pwd_"
)
_SETTING = re.compile(r"true|false|yes|no|on|off|none|null|\d{1,3}", re.I)
"""What a switch such as `USE_AUTH` holds."""
# Up to the last `@`, because people type passwords that hold `@`, `/` or `#` without escaping them.
_PASSWORD_IN_URI = re.compile(r"(?<=://)[^\s/:@\"'<>\\]*:(?!\d+/|[{$]|%s)[^\s\"'<>\\]*@")
# In other schemes, as in `hf://model@revision`, a lone word before the `@` is no credential.
_TOKEN_IN_URI = re.compile(r"(?:(?<=http://)|(?<=https://))(?![{$]|%s)[^\s/:@\"'<>\\]+@")
_QUERY_SECRET = re.compile(
    r"([?&;][\w.-]{0,40}(?:token|password|passwd|pwd|secret|signature|credential|(?:api|[_-]|\b)key|sig|auth)=)"
    r"(?![{$]|%s)[^\s&\"'<>\\]+",
    re.I,
)

_remembered: set[tuple[str, str]] = set()


def secrets_in(variables: Mapping[str, str]) -> set[tuple[str, str]]:
    """The variables that hold a secret. One that names a file, as `SSH_AUTH_SOCK` does, only says where it is."""
    return {
        (name, value)
        for name, value in variables.items()
        if _SECRET_NAME.search(re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower())
        and value.strip()
        and not _SETTING.fullmatch(value)
        and not (Path(value).is_absolute() and os.path.lexists(value))
    }


def remember(secrets: set[tuple[str, str]]) -> None:
    """Mask these too from now on, as names and values, although this process's environment lacks them."""
    _remembered.update(secrets)


def split_uri(uri: str) -> tuple[str, str]:
    """The URI as it is safe to show, and as a client needs it. Its password is masked wherever it turns up later."""
    scheme, _, rest = uri.partition("://")
    user_info, at, address = rest.rpartition("@")
    if not at:
        return scrub(uri), uri
    parts = [unquote(part) for part in user_info.split(":", 1)]
    escaped = [quote(part, safe="") for part in parts]
    remember({("password", user_info.split(":", 1)[-1]), ("password", parts[-1])})
    return scrub(f"{scheme}://{address}"), f"{scheme}://{':'.join(escaped)}@{address}"


class Scrubber:
    """Masks credentials in URIs, and the values of the secrets that this process knows."""

    def __init__(self) -> None:
        secrets = _remembered | secrets_in(os.environ)
        spellings = {spelling for _, value in secrets for spelling in _spellings(value) if len(spelling) >= _LONG}
        self._long = sorted(spellings, key=len, reverse=True)
        self.text = lru_cache(maxsize=4096)(self._text)
        self._short = [_short_pattern(name, value) for name, value in secrets if len(value) < _LONG]

    def _text(self, text: str) -> str:
        for secret in self._long:
            text = text.replace(secret, MASK)
        for pattern in self._short:
            text = pattern.sub(rf"\1{MASK}", text)
        if "://" in text:
            text = _TOKEN_IN_URI.sub(f"{MASK}@", _PASSWORD_IN_URI.sub(f"{MASK}@", text))
            text = _QUERY_SECRET.sub(rf"\1{MASK}", text)
        return text

    def data(self, data: Any) -> Any:
        """The same nested dictionaries and lists, with every string scrubbed."""
        if isinstance(data, str):
            return self.text(data).encode(errors="backslashreplace").decode()  # a lone surrogate cannot be stored
        if isinstance(data, dict):
            return {self.data(key): self.data(value) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return [self.data(value) for value in data]
        return data

    def finds_secret(self, content: bytes) -> bool:
        """Whether a file that must not be altered holds a secret."""
        if is_text(content):
            text = content.decode(errors="surrogateescape")
            return self.text(text) != text
        return self.finds_secret_in_binary(content)

    def finds_secret_in_binary(self, content: bytes | mmap) -> bool:
        return any(content.find(secret.encode(errors="surrogateescape")) >= 0 for secret in self._long)


def scrub(text: str) -> str:
    """The text without credentials."""
    return Scrubber().text(text)


def is_text(content: bytes) -> bool:
    return b"\0" not in content


def _spellings(value: str) -> set[str]:
    """A value as programs print it. A key of several lines may be printed, or cut off, line by line."""
    escaped = {repr(value)[1:-1], json.dumps(value)[1:-1], quote(value, safe="", errors="replace"), html.escape(value)}
    return {value, *escaped, *map(str.strip, value.splitlines())}


def _short_pattern(name: str, value: str) -> re.Pattern[str]:
    """A short secret is masked after its variable's name, and anywhere else unless it is a plain word or number."""
    is_plain = len(value) < _SHORTEST or value.isalpha() or value.isdigit()
    before = rf"{re.escape(name)}\W{{1,6}}" + ("" if is_plain else r"|(?<!\w)")
    return re.compile(rf"({before}){re.escape(value)}(?!\w)")
