"""Every kind of finding, and every rule within it. The entries are the files of `catalogue/`."""

from __future__ import annotations

import difflib
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from trnlab.trace.releases import RELEASES, Release, between
from trnlab.trace.targets import TARGETS

Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Rule:
    """It is an error if it is documented or was reported twice, and no shipped kernel breaks it where it holds."""

    kind: str
    name: str
    """As in `Finding.rule`. One that ends in `-*` goes on with an argument's name."""
    summary: str
    """The fault, in one sentence."""
    severity: Severity
    source: str
    releases: tuple[Release, ...] = RELEASES
    """An entry gives them as `since` and `until`, both included."""
    front_end: bool = False
    """Whether it follows the front end, so that under `NKI_COMPILER_FRONTEND=custom` it is as in the release before."""
    chips: tuple[str, ...] = tuple(TARGETS)
    code: str = ""
    """What the compiler calls this fault. Several codes are separated by commas."""
    warning_if: str = ""
    """When an error is only a warning. The code that reports it tests this, and passes `lenient`."""
    quotes_values: bool = False
    """Whether a message can quote a tensor's values or a run-time index. A saved trace leaves those out."""

    @property
    def title(self) -> str:
        """Unlike the name, this is never shared by two rules."""
        return f"{self.kind}/{self.name}"

    def is_called(self, name: str) -> bool:
        """By its name or its title."""
        name = name.removeprefix(f"{self.kind}/")
        return name.startswith(self.name[:-1]) if self.name.endswith("-*") else name == self.name

    def holds(self, release: Release | None, chip: str) -> bool:
        """With no release chosen, the rules of every release hold."""
        return chip in self.chips and (release is None or release in self.releases)


def _rule(kind: str, name: str, since: str | None = None, until: str | None = None, **fields: Any) -> Rule:
    generations = {TARGETS[chip].generation for chip in fields.pop("chips", TARGETS)}
    chips = tuple(chip for chip, target in TARGETS.items() if target.generation in generations)
    return Rule(kind, name, releases=between(since, until), chips=chips, **fields)


_TABLES = [tomllib.loads(path.read_text("utf-8")) for path in Path(__file__).with_name("catalogue").glob("*.toml")]
KINDS = tuple(sorted({kind for table in _TABLES for kind in table}))
RULES = tuple(
    _rule(kind, name, **entry)
    for kind in KINDS
    for name, entry in sorted(item for table in _TABLES for item in table.get(kind, {}).items())
)


@cache
def called(name: str) -> tuple[Rule, ...]:
    """The rules that have this name or title."""
    return tuple(rule for rule in RULES if rule.is_called(name))


def find(name: str) -> Rule:
    """The rule that the code reports under this name. Where two kinds share a name, it takes the title."""
    (rule,) = called(name)
    return rule


def search(text: str) -> tuple[Rule, ...]:
    """The rules that a user means by a name, a title, a kind or the compiler's code."""
    wanted = text.strip(" []:").lower()
    code = "NCC_" + wanted.upper().removeprefix("NCC_")
    return tuple(
        rule
        for rule in RULES
        if rule.is_called(wanted)
        or rule.is_called(f"`{wanted}`")
        or wanted == rule.kind
        or code in rule.code.split(", ")
    )


def is_known(name: str) -> bool:
    """Whether a finding can have this as its kind or its rule."""
    return name in KINDS or bool(called(name))


def nearest(name: str) -> str:
    """The kind or rule that is spelt most like `name`."""
    names = [*KINDS, *(rule.name.replace("-*", "-NAME") for rule in RULES)]
    return difflib.get_close_matches(name.lower(), names, n=1, cutoff=0)[0]
