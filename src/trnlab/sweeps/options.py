"""A sweep's options: as they are given, and together with the settings."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from trnlab import settings, sim
from trnlab.cases import sources
from trnlab.cases.errors import UsageError
from trnlab.settings import ChosenCosts, KnownRelease, Settings
from trnlab.trace.releases import PINNED, Choice
from trnlab.trace.targets import TargetName, find_target

DEFAULT_SEED = 0
DEFAULT_TIMEOUT_S = 600.0


def _text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _several(value: Any) -> Any:
    return () if value is None else (value,) if isinstance(value, str | int | os.PathLike) else value


Text = Annotated[str, BeforeValidator(_text)]


class Request(BaseModel):
    """The options that `simulate` and `device` share, named as their flags are."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    suites: Annotated[tuple[Text, ...], BeforeValidator(_several)] = ()
    k: Annotated[tuple[str, ...], BeforeValidator(_several)] = ()
    lnc: Annotated[tuple[Literal[1, 2], ...], BeforeValidator(_several)] = ()
    target: TargetName | None = None
    nki: KnownRelease | None = None
    costs: Text | None = None
    full: bool = False
    jobs: Annotated[int, Field(ge=1)] | None = None
    timeout: Annotated[float, Field(gt=0)] = DEFAULT_TIMEOUT_S
    seed: int = DEFAULT_SEED
    tracking_uri: Text | None = None
    baseline: Annotated[str, Field(pattern=r"\S")] | None = None
    ray: str | None = None
    debug: bool = False
    trim_store: bool = False

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            problems = (
                f"there is no option {detail['loc'][0]!r} (there are {', '.join(cls.model_fields)}, results and junit)"
                if detail["type"] == "extra_forbidden"
                else f"{detail['loc'][0]} cannot be {detail['input']!r}: {detail['msg'].removeprefix('Value error, ')}"
                for detail in error.errors()
            )
            raise UsageError("; ".join(problems)) from None


@dataclass(frozen=True)
class SweepOptions:
    """A request and the settings together, checked and with every default filled in."""

    settings: Settings
    suites: tuple[str, ...]
    """Absolute paths and module names."""
    all_suites: bool
    """No `--suite` was given."""
    keywords: tuple[str, ...]
    lncs: tuple[int, ...]
    target: str
    nki: Choice
    costs: ChosenCosts
    full: bool
    jobs: int | None
    timeout: float
    seed: int
    tracking_uri: str | None
    baseline: str | None
    ray: str | None
    debug: bool
    trim_store: bool

    @classmethod
    def of(cls, request: Request) -> Self:
        if request.debug and request.ray:
            raise UsageError("--debug runs cases in this process, so it cannot be combined with --ray")
        project = settings.load()
        target = request.target or project.target
        lncs, suites = choose_lncs(request.lnc, target), choose_suites(request.suites, project)
        for path in (str(Path.cwd()), *suites):
            _require_text(path)
        same = request.model_dump(
            include=Request.model_fields.keys() - {"suites", "k", "lnc", "target", "nki", "costs"}
        )
        keywords = request.k if all(request.k) else ()
        nki, costs = choose_release(request.nki, project, suites), project.chosen_costs(target, request.costs)
        return cls(project, suites, not request.suites, keywords, lncs, target, nki, costs, **same)

    @property
    def tries_release(self) -> bool:
        """Whether `--nki` names another release than the project has, so that the sweep is only a trial."""
        return self.settings.nki not in (None, str(self.nki.release))


def choose_release(given: str | None, project: Settings, suites: Sequence[str]) -> Choice:
    """With no option and no setting, a release that the calling program has chosen counts as the option."""
    option = given or (None if project.nki else sim.chosen_release())
    return Choice.of(option, project.nki or (PINNED if all(map(sources.is_bundled, suites)) else None))


def choose_suites(given: Sequence[str], project: Settings) -> tuple[str, ...]:
    if given:
        return tuple(sources.resolve(given, Path.cwd()))
    return tuple(sources.resolve(project.suites or sources.bundled(), project.root))


def choose_lncs(given: Sequence[int], target: str) -> tuple[int, ...]:
    available = find_target(target).lncs
    if missing := set(given) - set(available):
        raise UsageError(f"{target} has no LNC {missing.pop()}: use --lnc {available[0]}")
    return tuple(sorted(set(given))) or available


def _require_text(path: str) -> None:
    """Paths are stored with the results, as UTF-8."""
    try:
        path.encode()
    except UnicodeEncodeError:
        raise UsageError(f"{path!r} is not text in this locale's encoding: set PYTHONUTF8=1, or rename it") from None
