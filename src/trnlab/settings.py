"""The `[tool.trnlab]` table of `pyproject.toml`."""

from __future__ import annotations

import difflib
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, StrictBool, StrictInt, ValidationError
from pydantic_core import ErrorDetails

from trnlab.cases.errors import UsageError
from trnlab.gate import Thresholds
from trnlab.trace import Finding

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


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    suites: list[str] = []
    """Files, folders or modules. Paths are relative to the `pyproject.toml`."""
    experiment: str = Field(default="trnlab", min_length=1)
    target: Literal["trn1", "trn2", "trn3"] = "trn2"
    default_branch: str | None = None
    ignore_warnings: list[str] = []
    """Kinds or rules of findings. An error cannot be ignored."""
    gate: Thresholds = Thresholds()
    encoder: EncoderSettings = EncoderSettings()

    _root: Path = PrivateAttr(default_factory=Path.cwd)

    @property
    def root(self) -> Path:
        """The folder of the `pyproject.toml`, or the starting folder if there is none."""
        return self._root

    def without_ignored(self, findings: Iterable[Finding]) -> list[Finding]:
        ignored = set(self.ignore_warnings)
        return [f for f in findings if f.severity == "error" or ignored.isdisjoint((f.kind, f.rule))]


def load(start: Path | None = None) -> Settings:
    """The settings that hold in the folder `start`."""
    start = (start or Path.cwd()).resolve()
    path = find_pyproject(start)
    table = read_table(path) if path else None
    try:
        settings = Settings.model_validate({} if table is None else _with_underscores(table))
    except ValidationError as error:
        raise UsageError("\n".join(f"{path}: {_explain(detail)}" for detail in error.errors())) from None
    settings._root = path.parent if path else start
    return settings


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
        tools = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool")
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8, which TOML requires: save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, OSError) as error:
        hint = ". Write paths with / or in 'single quotes'" if "\\" in str(error) or "hex" in str(error) else ""
        raise UsageError(f"cannot read {path}: {error}{hint}") from None
    return tools.get("trnlab") if isinstance(tools, dict) else None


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
