"""Comments that silence a warning on one line, such as `# trnlab: ignore[slice-clamped]`."""

from __future__ import annotations

import io
import linecache
import re
import tokenize
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache, lru_cache

from trnlab.trace.findings import Finding

_COMMENT = re.compile(r"\btrnlab\s*:\s*ignore\s*\[([^\]]*)\]", re.IGNORECASE)


def unsilenced(findings: Iterable[Finding], everywhere: Collection[str] = ()) -> list[Finding]:
    """Without the warnings whose rule or kind is named by a comment on their line, or in `everywhere`."""

    @cache
    def comments_in(file: str) -> dict[int, list[str]]:
        linecache.checkcache(file)
        return _names_by_line("".join(linecache.getlines(file)))

    def is_silenced(finding: Finding) -> bool:
        own = {finding.kind, finding.rule, f"{finding.kind}/{finding.rule}"}
        typed = comments_in(finding.file).get(finding.line, ())
        return not (own.isdisjoint(everywhere) and set(map(_plain, own)).isdisjoint(map(_plain, typed)))

    return [finding for finding in findings if finding.severity == "error" or not is_silenced(finding)]


def _plain(name: str) -> str:
    """Without what people type in different ways."""
    return name.strip("`'\"").lower().replace("_", "-")


@lru_cache(maxsize=64)
def _names_by_line(source: str) -> dict[int, list[str]]:
    """A comment counts for all the lines of its statement, since a formatter may move it among them."""
    found: dict[int, list[str]] = {}
    if not _COMMENT.search(source):
        return found
    first: int | None = None
    names: list[str] = []
    with suppress(tokenize.TokenError, SyntaxError):  # the file has been edited since it was imported
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            if token.type == tokenize.NEWLINE:
                found.update(dict.fromkeys(range(first or token.end[0], token.end[0] + 1), names))
                first, names = None, []
            elif token.type == tokenize.COMMENT and first is not None:
                names += [name.strip() for listed in _COMMENT.findall(token.string) for name in listed.split(",")]
            elif token.type not in (tokenize.COMMENT, tokenize.NL, tokenize.INDENT, tokenize.DEDENT):
                first = first or token.start[0]
    return found
