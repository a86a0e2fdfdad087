"""The `[tool.trnlab]` table of `pyproject.toml`."""

from __future__ import annotations

import difflib
import tomllib
from collections.abc import Iterable, Iterator, Set
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PrivateAttr, StrictBool, StrictInt, ValidationError
from pydantic_core import ErrorDetails

from trnlab.cases.errors import UsageError
from trnlab.cases.result import whole_suite
from trnlab.gate import Rule, Thresholds
from trnlab.timing import CostTable, CostTableError, cost_table, load_costs
from trnlab.trace import Finding, rules
from trnlab.trace.releases import find_release
from trnlab.trace.silencing import unsilenced
from trnlab.trace.targets import TargetName, find_target

DEFAULT_EXPERIMENT = "trnlab"
KnownRelease = Annotated[str, BeforeValidator(lambda name: str(find_release(name)))]
_EXPECTED = {
    "string_type": "must be a string",
    "list_type": "must be a list",
    "tuple_type": "must be a list",
    "float_type": "must be a number",
    "int_type": "must be a whole number",
    "bool_type": "must be true or false",
    "model_type": "must be a table",
    "missing": "is missing",
}


class EncoderSettings(BaseModel):
    """For the bundled `encoder` suite."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str | None = Field(default=None, min_length=1)
    """A reranker on the Hugging Face hub, or a folder relative to the `pyproject.toml`."""
    trust_remote_code: StrictBool = False
    attn_lengths: tuple[Annotated[StrictInt, Field(gt=0)], ...] = (128, 256, 384, 512, 768, 1024)


class ChosenCosts(NamedTuple):
    """The user's cost table. Both are empty for the bundled one."""

    table: CostTable | None = None
    path: Path | None = None


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    suites: list[str] = []
    """Files, folders or modules. Paths are relative to the `pyproject.toml`."""
    experiment: str = Field(default=DEFAULT_EXPERIMENT, min_length=1)
    target: TargetName = "trn2"
    nki: KnownRelease | None = None
    """The NKI release whose names and rules apply."""
    costs: str | None = Field(default=None, min_length=1)
    """A cost table to estimate with, relative to the `pyproject.toml`."""
    default_branch: str | None = None
    ignore_warnings: list[str] = []
    """Kinds or rules of findings. An error cannot be ignored."""
    store_files: list[Annotated[str, Field(min_length=1)]] = []
    """Files, folders and patterns to store with each sweep, although git does not track them."""
    gate: Thresholds = Thresholds()
    encoder: EncoderSettings = EncoderSettings()

    _root: Path = PrivateAttr(default_factory=Path.cwd)

    @property
    def root(self) -> Path:
        """The folder of the `pyproject.toml`, or the starting folder if there is none."""
        return self._root

    def chosen_costs(self, target: str | None = None, given: str | None = None) -> ChosenCosts:
        """`given` is that of `--costs`. The settings' table is passed over if `target` is another chip."""
        target = target or self.target
        if (name := self.costs if given is None else given) is None:
            return ChosenCosts()
        path = (self.root if given is None else Path.cwd()) / Path(name.replace("\\", "/")).expanduser()
        try:
            table = load_costs(path)
            if given is None and target != self.target and find_target(target).name != table.target:
                return ChosenCosts()
            return ChosenCosts(cost_table(target, table), path)
        except CostTableError as error:
            raise UsageError(f"{'--costs' if given is not None else 'tool.trnlab.costs'}: {error}") from None

    def unused_patterns(self, cases: Set[str], all_suites: bool) -> Iterator[str]:
        """A remark for each `match` that fits none of these cases, though it is meant for them."""
        suites = {case.partition("/")[0] for case in cases}
        for rule in self.gate.cases:
            is_meant = all_suites or rule.match.partition("/")[0] in suites
            unlisted = any(
                Rule(match=rule.match.partition("/")[0]).matches(s) and whole_suite(s) in cases for s in suites
            )
            if is_meant and not unlisted and not any(map(rule.matches, cases)):
                yield f"[[tool.trnlab.gate.cases]] has match = {rule.match!r}, which matches no case"

    def unknown_warnings(self) -> Iterator[str]:
        """A remark for each name in `ignore_warnings` that hides nothing, since no finding can have it."""
        for name in dict.fromkeys(self.ignore_warnings):
            if not rules.is_known(name):
                yield f"ignore_warnings has {name!r}, which is no kind or rule; the nearest is {rules.nearest(name)!r}"

    def without_ignored(self, findings: Iterable[Finding]) -> list[Finding]:
        return unsilenced(findings, self.ignore_warnings)


def load(start: Path | None = None) -> Settings:
    """The settings that hold in the folder `start`."""
    start = (start or Path.cwd()).resolve()
    path = find_pyproject(start)
    settings = _validated(path, read_table(path)) if path else Settings()
    settings._root = path.parent if path else start
    return settings


def parse(path: Path, text: str) -> Settings:
    """Those of another version of a `pyproject.toml`."""
    return _validated(path, _table_in(path, text.removeprefix("\ufeff")))


def _validated(path: Path, table: Any) -> Settings:
    try:
        return Settings.model_validate({} if table is None else _with_underscores(table))
    except ValidationError as error:
        raise UsageError("\n".join(f"{path}: {_explain(detail)}" for detail in error.errors())) from None


def find_pyproject(start: Path) -> Path | None:
    """The nearest one with the table, else the nearest. The search ends at the top of a git checkout."""
    found = []
    for folder in (start, *start.parents):
        if (path := folder / "pyproject.toml").is_file():
            if read_table(path) is not None:
                return path
            found.append(path)
        if (folder / ".git").exists():
            break
    return found[0] if found else None


def read_table(path: Path) -> Any:
    """What the file has under `tool.trnlab`, or None."""
    try:
        return _table_in(path, path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8, which TOML requires: save it as UTF-8") from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error}") from None


def _table_in(path: Path, text: str) -> Any:
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = ". Write paths with / or in 'single quotes'" if "\\" in str(error) or "hex" in str(error) else ""
        raise UsageError(f"cannot read {path}: {error}{hint}") from None
    _refuse_near_misses(path, document)
    tools = document.get("tool")
    return tools.get("trnlab") if isinstance(tools, dict) else None


def _refuse_near_misses(path: Path, document: dict[str, Any]) -> None:
    """A misspelt table would silently give the bundled suites and the default limits."""
    tables: dict[tuple[str, ...], Any] = {(name,): table for name, table in document.items()}
    for outer, inner in document.items():
        if isinstance(inner, dict) and _resembles(outer, "tool"):
            tables |= {(outer, name): table for name, table in inner.items()}
    for names, table in tables.items():
        if names != ("tool", "trnlab") and isinstance(table, dict) and _resembles(names[-1], "trnlab"):
            is_ours = _letters(names[-1]) == "trnlab" or _with_underscores(table).keys() & Settings.model_fields.keys()
            if is_ours:
                raise UsageError(f"{path}: trnlab does not read [{'.'.join(names)}]; write [tool.trnlab]")


def _resembles(name: str, right: str) -> bool:
    letters = _letters(name)
    return right in letters or difflib.SequenceMatcher(None, letters, right).ratio() >= 0.7


def _letters(name: str) -> str:
    return "".join(filter(str.isalpha, name.lower()))


def _with_underscores(value: Any) -> Any:
    """`default-branch` and `default_branch` are both usual in this file."""
    if isinstance(value, dict):
        return {key.replace("-", "_"): _with_underscores(item) for key, item in value.items()}
    return [_with_underscores(item) for item in value] if isinstance(value, list) else value


def _explain(detail: ErrorDetails) -> str:
    location = detail["loc"]
    key = "tool.trnlab" + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
    if detail["type"] == "extra_forbidden":
        return f"unknown key {key}; {_nearest(location)}"
    if detail["type"] == "value_error":
        return f"{key}: {detail['ctx']['error']}"
    problem = _EXPECTED.get(detail["type"]) or detail["msg"].replace("Input should", "must")
    return f"{key} {problem}" + ("" if detail["type"] == "missing" else f", not {detail['input']!r}")


def _nearest(location: tuple[int | str, ...]) -> str:
    model: Any = Settings
    for part in location[:-1]:
        model = get_args(model)[0] if isinstance(part, int) else model.model_fields[part].annotation
    keys = {name: name for name in model.model_fields}
    if model is Settings:
        keys = {name: f"gate.{name}" for name in Thresholds.model_fields} | {"thresholds": "gate"} | keys
    nearest = difflib.get_close_matches(str(location[-1]), keys, n=1, cutoff=0)[0]
    return f"the nearest valid key is {keys[nearest]} (valid here: {', '.join(model.model_fields)})"
