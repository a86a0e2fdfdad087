"""The options that several commands share."""

from __future__ import annotations

import atexit
import gc
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from trnlab.files import remove_output


def example(*commands: str) -> str:
    """A help text's epilog."""
    return "\b\nExample:\n" + "\n".join(f"  {command}" for command in commands)


def _a_number(context: click.Context, parameter: click.Parameter, value: float | None) -> float | None:
    if value is not None and math.isnan(value):
        raise click.BadParameter("nan is not a number of seconds.")
    return value


def _a_release(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    if value is None:
        return None
    from trnlab.trace.releases import find_release

    try:
        return str(find_release(value))
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


OUTPUT_FILE = click.Path(dir_okay=False, writable=True, readable=False, path_type=Path)

suite_option = click.option(
    "--suite",
    "suites",
    multiple=True,
    metavar="PATH_OR_MODULE",
    help="A suite's file, folder, module or bundled name. Repeatable. "
    "Default: [tool.trnlab] in pyproject.toml, else the bundled suites.",
)
keyword_option = click.option(
    "-k", multiple=True, metavar="TEXT", help="Only case ids that contain TEXT. Repeat it to add more."
)
full_option = click.option("--full", is_flag=True, help="Add the large shapes.")
target_option = click.option(
    "--target",
    type=click.Choice(["trn1", "trn2", "trn3", "trn3pre"]),
    help="The chip. Default: the setting, else trn2.",
)
nki_option = click.option(
    "--nki",
    callback=_a_release,
    metavar="RELEASE",
    help="The NKI release whose names and rules apply, such as 0.8. Default: the setting.",
)
costs_option = click.option(
    "--costs",
    metavar="FILE",
    help="Estimate with this cost table, as from `trnlab calibrate`. Default: the setting, else the bundled one.",
)
timeout_option = click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    callback=_a_number,
    metavar="SECONDS",
    help="Time limit per case. Default: 600.",
)
tracking_uri_option = click.option(
    "--tracking-uri",
    metavar="URI",
    help="The MLflow store. Default: MLFLOW_TRACKING_URI, else the project's mlruns/mlflow.db.",
)
ray_option = click.option("--ray", metavar="ADDRESS", help="Run the cases on this Ray cluster.")
debug_option = click.option(
    "--debug", is_flag=True, help="Run in this process with no time limit, so that breakpoint() works."
)
_SELECTION_OPTIONS = (
    suite_option,
    keyword_option,
    click.option(
        "--lnc",
        multiple=True,
        type=click.Choice([1, 2]),
        help="Cores per launch. Repeatable. Default: all that the target has.",
    ),
    target_option,
    nki_option,
    costs_option,
    full_option,
    click.option("--jobs", type=click.IntRange(1), metavar="N", help="Worker processes. Default: one per CPU."),
    timeout_option,
    click.option("--seed", type=int, metavar="N", help="Seed of the inputs. Default: 0."),
)
_SWEEP_OPTIONS = (
    *_SELECTION_OPTIONS,
    tracking_uri_option,
    click.option("--baseline", metavar="RUN_OR_GIT_REF", help="Compare with this sweep or commit instead."),
    click.option("--results", type=OUTPUT_FILE, metavar="FILE", help="Write the results as JSON Lines."),
    click.option("--junit", type=OUTPUT_FILE, metavar="FILE", help="Write the results as JUnit XML."),
    click.option(
        "--trim-store", is_flag=True, help="Afterwards, delete the runs that no baseline needs. For a CI cache."
    ),
    ray_option,
    debug_option,
)


class SweepCommand(click.Command):
    def invoke(self, ctx: click.Context) -> Any:
        """Most objects come from imports and stay to the end. Collecting among them takes a fifth of a small sweep."""
        usual = gc.get_threshold()
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
        try:
            return super().invoke(ctx)
        finally:
            gc.set_threshold(*usual)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A wrong command line must not leave an earlier sweep's files to be taken for this one's."""
        try:
            self._refuse_repeats(ctx, list(args))
            return super().parse_args(ctx, list(args))
        except click.UsageError:
            lenient = click.Context(self, resilient_parsing=True, ignore_unknown_options=True)
            given = self.make_parser(lenient).parse_args(args)[0]
            for path in map(given.get, ("results", "junit", "json", "html", "markdown")):
                with suppress(OSError):
                    if isinstance(path, str) and Path(path).is_file():
                        remove_output(Path(path))
            raise

    def _refuse_repeats(self, ctx: click.Context, args: list[str]) -> None:
        """Click would silently keep the last."""
        typed = self.make_parser(ctx).parse_args(args)[2]
        for parameter in typed:
            if parameter.name in ("baseline", "target", "nki", "costs") and typed.count(parameter) > 1:
                raise click.UsageError(f"{parameter.opts[0]} is given more than once, and a sweep has only one.", ctx)


def selection_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that choose cases and run them."""
    for option in reversed(_SELECTION_OPTIONS):
        command = option(command)
    return command


def sweep_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that `simulate` and `device` share."""
    for option in reversed(_SWEEP_OPTIONS):
        command = option(command)
    return command


def typed(given: dict[str, Any]) -> dict[str, Any]:
    """The options that the command line has, without the defaults."""
    source = click.get_current_context().get_parameter_source
    return {name: value for name, value in given.items() if source(name) is ParameterSource.COMMANDLINE}


def call_sweep(function: Callable[..., Any], given: dict[str, Any]) -> None:
    """Call `trnlab.simulate` or `trnlab.device` with the options that were typed, and exit as it says."""
    outcome = function(**typed(given))
    if outcome.problem:
        click.echo(f"Error: {outcome.problem}", err=True)
    click.get_current_context().exit(outcome.exit_status)


def warn(text: str) -> None:
    click.echo(text, err=True)
