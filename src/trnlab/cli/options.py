"""The options that several commands share."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trnlab.cases import sources
from trnlab.cases.errors import UsageError

if TYPE_CHECKING:
    from trnlab.settings import Settings

DEFAULT_SEED = 0
DEFAULT_TIMEOUT_S = 600.0


@dataclass(frozen=True)
class SweepOptions:
    """The command line and the settings together, checked and with every default filled in."""

    settings: Settings
    suites: tuple[str, ...]
    """Absolute paths and module names."""
    all_suites: bool
    """No `--suite` was given."""
    keyword: str
    lncs: tuple[int, ...]
    target: str
    full: bool
    jobs: int | None
    timeout: float
    seed: int
    tracking_uri: str | None
    baseline: str | None
    results: Path | None
    junit: Path | None
    ray: str | None
    debug: bool


def example(*commands: str) -> str:
    """A help text's epilog."""
    return "\b\nExample:\n" + "\n".join(f"  {command}" for command in commands)


def _a_number(context: click.Context, parameter: click.Parameter, value: float) -> float:
    if math.isnan(value):
        raise click.BadParameter("nan is not a number of seconds.")
    return value


_OUTPUT_FILE = click.Path(dir_okay=False, writable=True, readable=False, path_type=Path)

suite_option = click.option(
    "--suite",
    "suites",
    multiple=True,
    metavar="PATH_OR_MODULE",
    help="A suite's file, folder, module or bundled name. Repeatable. "
    "Default: [tool.trnlab] in pyproject.toml, else the bundled suites.",
)
keyword_option = click.option("-k", "keyword", default="", metavar="TEXT", help="Only case ids that contain TEXT.")
full_option = click.option("--full", is_flag=True, help="Add the large shapes.")
target_option = click.option(
    "--target", type=click.Choice(["trn1", "trn2", "trn3"]), help="The chip. Default: the setting, else trn2."
)
timeout_option = click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=DEFAULT_TIMEOUT_S,
    callback=_a_number,
    metavar="SECONDS",
    help=f"Time limit per case. Default: {DEFAULT_TIMEOUT_S:g}.",
)
tracking_uri_option = click.option(
    "--tracking-uri", metavar="URI", help="The MLflow store. Default: MLFLOW_TRACKING_URI, else ./mlruns/mlflow.db."
)
_SWEEP_OPTIONS = (
    suite_option,
    keyword_option,
    click.option(
        "--lnc",
        "lncs",
        multiple=True,
        type=click.Choice([1, 2]),
        help="Cores per launch. Repeatable. Default: all that the target has.",
    ),
    target_option,
    full_option,
    click.option("--jobs", type=click.IntRange(1), metavar="N", help="Worker processes. Default: one per CPU."),
    timeout_option,
    click.option(
        "--seed", type=int, default=DEFAULT_SEED, metavar="N", help=f"Seed of the inputs. Default: {DEFAULT_SEED}."
    ),
    tracking_uri_option,
    click.option("--baseline", metavar="RUN_OR_GIT_REF", help="Compare with this sweep or commit instead."),
    click.option("--results", type=_OUTPUT_FILE, metavar="FILE", help="Write the results as JSON Lines."),
    click.option("--junit", type=_OUTPUT_FILE, metavar="FILE", help="Write the results as JUnit XML."),
    click.option("--ray", metavar="ADDRESS", help="Run the cases on this Ray cluster."),
    click.option("--debug", is_flag=True, help="Run in this process with no time limit, so that breakpoint() works."),
)


def sweep_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the shared options to a command, which gets them as a `SweepOptions` before its own."""

    @functools.wraps(command)
    def with_options(**given: Any) -> None:
        from trnlab import settings

        shared = {name: given.pop(name) for name in SweepOptions.__annotations__ if name in given}
        command(_complete(settings.load(), shared), **given)

    for option in reversed(_SWEEP_OPTIONS):
        with_options = option(with_options)
    return with_options


def choose_suites(given: Sequence[str], settings: Settings) -> tuple[str, ...]:
    if given:
        return tuple(sources.resolve(given, Path.cwd()))
    return tuple(sources.resolve(settings.suites or sources.bundled(), settings.root))


def choose_lncs(given: Sequence[int], target: str) -> tuple[int, ...]:
    from trnlab.trace import TARGETS

    available = TARGETS[target].lncs
    if missing := set(given) - set(available):
        raise UsageError(f"{target} has no LNC {missing.pop()}: use --lnc {available[0]}")
    return tuple(sorted(set(given))) or available


def _require_text(path: str) -> None:
    """Paths are stored with the results, as UTF-8."""
    try:
        path.encode()
    except UnicodeEncodeError:
        raise UsageError(f"{path!r} is not text in this locale's encoding: set PYTHONUTF8=1, or rename it") from None


def _complete(settings: Settings, given: dict[str, Any]) -> SweepOptions:
    if given["debug"] and given["ray"]:
        raise UsageError("--debug runs cases in this process, so it cannot be combined with --ray")
    if given["results"] and given["junit"] and given["results"].resolve() == given["junit"].resolve():
        raise UsageError("--results and --junit name the same file")
    target = given["target"] or settings.target
    lncs, suites = choose_lncs(given["lncs"], target), choose_suites(given["suites"], settings)
    for path in (str(Path.cwd()), *suites):
        _require_text(path)
    given.update(settings=settings, target=target, lncs=lncs, suites=suites, all_suites=not given["suites"])
    return SweepOptions(**given)
