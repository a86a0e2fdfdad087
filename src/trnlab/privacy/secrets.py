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
    r"pass(?:w(?:or)?d|phrase|code|hash)|secret|credential|token(?!i[sz])|bearer|webhook|(?:api|access|private)_?key"
    r"|(?:(?<!by)(?<!com)pass|keys?|cookie|creds?|(?<!com)pat|pw)(?![a-z])|auth(?!or(?!i[sz]))"
    r"|(?<![a-z])(?:(?:jwt|dsn|pem)(?![a-z])|key(?:str|data|material)|pwd_)|(?<!^)(?<!^old)pwd|^session_?id$"
)
_NO_SECRET = re.compile(
    r"(?<![a-z])(?:(?:cache|sort|group|partition|shard|lookup|index|column|row|dict|metric|label|config|public|foreign"
    r"|routing|object|input|output|text|hot)_?keys?|(?:max|min|num|new|total|batched)_tokens|(?:pad|eos|bos|unk)_token"
    r"|(?:first|second|last|num|single|multi|forward|backward)_pass"
    r"|(?:auth[a-z]*|token|key)_(?:type|mode|method|scheme|limit|budget|count|length|dim|dtype|column))(?![a-z])"
)
"""The same words in their other senses."""
_SETTING = re.compile(r"true|false|yes|no|on|off|none|null|\d{1,3}|(?:b?float|u?int|fp|bf)\d{1,2}(?:_e\dm\d\w*)?", re.I)
"""What a switch such as `USE_AUTH` holds, or a data type."""
_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])(?=([\w.-]+)(?:\s?=\s?|["']\s*:\s*|(?<=-key):\s*|(?<=-token):\s*|(?<=-password)\s+)"""
    r"""(?:"([^"]+)"|'([^']+)'|\{([^}"']+)\}|(?!Bearer\b|Basic\b|[${\[-])([^\s;,&"']+)))""",
    re.I,
)
"""As in a connection string, in options, in JSON and in a header."""
_LOGIN = re.compile(
    r"(?:\bBearer|Authorization\W{1,4}(?:Basic|Token))(?:\s|%20)+(?![a-z]{1,15}\b(?!-))([\w.~+/=-]+)"
    r"|(?:^|://)[\w.%-]*:(?!\d+/)([^\s@/]+)@(?!sha256:)[\w.-]"
)
_LINE_BREAK = r"""[\s'"\\]+"""
"""What `pprint`, `textwrap` and YAML put between the words of a long text."""
# Up to the last `@`, because people type passwords that hold `@`, `/` or `#` without escaping them.
_PASSWORD_IN_URI = re.compile(r"(?<=://)[^\s/:@\"'<>\\]*:(?!\d+/|[{$]|%s)[^\s\"'<>\\]*@")
# In other schemes, as in `hf://model@revision`, a lone word before the `@` is no credential.
_TOKEN_IN_URI = re.compile(r"(?:(?<=http://)|(?<=https://))(?![{$]|%s)[^\s/:@\"'<>\\]+@")
_QUERY_SECRET = re.compile(
    r"([?&;][\w.-]{0,40}(?:token|password|passwd|pwd|secret|signature|credential|api[_-]?key|sig|auth"
    r"|(?:[_-]|\b)key(?==[^\s&\"'<>\\]{8}))=)"
    r"(?![{$]|%s)[^\s&\"'<>\\]+",
    re.I,
)

_remembered: set[tuple[str, str]] = set()


def secrets_in(variables: Mapping[str, str]) -> set[tuple[str, str]]:
    """The secrets, each with its name. A value that names a file, as `SSH_AUTH_SOCK` does, only says where one is."""
    found = (secret for variable in variables.items() for secret in _secrets_of(*variable))
    return {(name, value) for name, value in found if not (Path(value).is_absolute() and os.path.lexists(value))}


@lru_cache(maxsize=4096)
def _secrets_of(name: str, value: str) -> list[tuple[str, str]]:
    """The variable itself, and what is assigned inside its value."""
    inner = ((key, "".join(values)) for key, *values in _ASSIGNMENT.findall(value))
    named = [(key, text) for key, text in inner if _is_secret_name(key) or key.lower() == "pwd"]
    named += [(name, value)] if _is_secret_name(name) else []
    logins = [(name, "".join(groups)) for groups in _LOGIN.findall(value)]
    found = named + [(name, text) for name, text in logins if len(text) >= _LONG]
    return [(key, text) for key, text in found if text.strip() and not _SETTING.fullmatch(text)]


def _is_secret_name(name: str) -> bool:
    words = re.sub("(?<=[a-z])(?=[A-Z])|[.-]", "_", name).lower()
    return bool(_SECRET_NAME.search(_NO_SECRET.sub("_", words)))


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
        secrets = self._secrets = _remembered | secrets_in(os.environ)
        spellings = {spelling for _, value in secrets for spelling in _spellings(value) if len(spelling) >= _LONG}
        self._long = sorted(spellings, key=len, reverse=True)
        phrases = (words for secret in self._long if len(words := secret.split()) > 1)
        self._wrapped = [re.compile(_LINE_BREAK.join(map(re.escape, words))) for words in phrases]
        self.text = lru_cache(maxsize=4096)(self._text)
        self._short = [_short_pattern(name, value) for name, value in secrets if len(value) < _LONG]

    def _text(self, text: str) -> str:
        for pattern in self._wrapped if "\n" in text else ():
            text = pattern.sub(MASK, text)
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

    def variables_in(self, content: bytes) -> set[str]:
        """The names of the secrets that it holds."""
        text = content.decode(errors="surrogateescape")
        long = {name for name, value in self._secrets if any(s in text for s in _spellings(value) if len(s) >= _LONG)}
        short = (secret for secret in self._secrets if len(secret[1]) < _LONG)
        return long | {name for name, value in short if _short_pattern(name, value).search(text)}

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
