"""The `trnlab` command. A subcommand's module is imported only when it runs."""

from __future__ import annotations

import io
import pkgutil
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.privacy.secrets import scrub

COMMANDS = {
    "init": ("trnlab.cli.init:init", "Write an example kernel, suite, noxfile, settings and pipeline."),
    "simulate": ("trnlab.cli.simulate:simulate", "Check numerics, faults and estimated latency on the CPU."),
    "device": ("trnlab.cli.device:device", "Check accuracy and measure latency on the accelerator."),
    "profile": ("trnlab.cli.profile:profile", "Say why a case takes its estimated time, and what would be faster."),
    "tune": ("trnlab.cli.tune:tune", "Find the best settings of each case that has a space."),
    "compare": ("trnlab.cli.compare:compare", "Compare two sweeps, commits or kernels, by case and by line."),
    "list": ("trnlab.cli.list_cases:list_cases", "Print the ids of the cases."),
    "rules": ("trnlab.cli.rules:rules", "Print the rules that findings name, or one of them in full."),
    "run": ("trnlab.cli.run:run", "Run a script on the simulator, and print each launch's findings and estimate."),
    "calibrate": ("trnlab.cli.calibrate:calibrate", "Fit the estimate's cost table to the store's device results."),
    "ui": ("trnlab.cli.ui:ui", "Open the MLflow UI on the store."),
    "report": ("trnlab.cli.report:report", "Show a stored sweep."),
    "accept": ("trnlab.cli.accept:accept", "Accept a sweep's regressions as the new level."),
    "reproduce": ("trnlab.cli.reproduce:reproduce", "Run a stored sweep again and compare."),
    "sync": ("trnlab.cli.sync:sync", "Upload results that are still in the local journal."),
    "prune": ("trnlab.cli.prune:prune", "Free the space of old artifacts."),
    "doctor": ("trnlab.cli.doctor:doctor", "Check this machine's device and SDK."),
}


class Terminated(KeyboardInterrupt):
    """A signal. It unwinds as Ctrl-C does, so that workers end and finished results are stored."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return pkgutil.resolve_name(COMMANDS[cmd_name][0]) if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _signals_as_exceptions():
                return super().invoke(ctx)
        except (UsageError, UnfitEnvironmentError) as error:
            click.echo(f"Error: {scrub(str(error))}", err=True)
            ctx.exit(error.exit_code)
        except BrokenPipeError:
            raise  # click ends quietly when the reader has gone
        except OSError as error:  # such as a full temporary folder
            click.echo(f"Error: {error}", err=True)
            ctx.exit(UnfitEnvironmentError.exit_code)
        except KeyboardInterrupt as stop:
            number = signal.Signals(stop.number if isinstance(stop, Terminated) else signal.SIGINT)
            click.echo(f"Stopped by {number.name}.", err=True)
            ctx.exit(128 + number)


@contextmanager
def _signals_as_exceptions() -> Iterator[None]:
    """Only the first counts, so that one which nox passes on does not cut the uploads short. Ctrl-C always does."""
    stopping = False

    def terminate(number: int, frame: object) -> None:
        nonlocal stopping
        repeated, stopping = stopping, True
        if not repeated or number == signal.SIGINT:
            raise Terminated(number)

    usual: dict[signal.Signals, Any] = {
        signal.SIGINT: signal.default_int_handler,
        signal.SIGTERM: signal.SIG_DFL,
        signal.SIGHUP: signal.SIG_DFL,
    }
    numbers = usual if threading.current_thread() is threading.main_thread() else ()
    taken = [number for number in numbers if signal.getsignal(number) is usual[number]]  # nohup stays in force
    for number in taken:
        signal.signal(number, terminate)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, usual[number])


@click.group(
    "trnlab",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="\b\nExample:\n  trnlab init && trnlab simulate\n\n"
    "Exit status: 0 all well; 1 a case failed or regressed; 2 wrong usage, configuration or suite; "
    "3 the environment is not fit.",
)
@click.version_option(package_name="trnlab", prog_name="trnlab")
def main() -> None:
    """A CI and benchmark lab for AWS Trainium (NKI) kernels."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
