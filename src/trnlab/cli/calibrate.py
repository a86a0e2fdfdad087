"""`trnlab calibrate`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

import click

from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.cli.options import example, target_option, tracking_uri_option

if TYPE_CHECKING:
    from trnlab.sweeps.calibration import Calibration

DEFAULT_OUTPUT = "costs.toml"
_FITTED = "fitted to the device times of"
_WORST = 3


@click.command(epilog=example("trnlab calibrate --output costs.toml", "trnlab simulate --costs costs.toml"))
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help=f"Where to write the table. Default: {DEFAULT_OUTPUT}.",
)
@click.option("--costs", metavar="FILE", help="Start from this cost table. Default: the bundled one.")
@target_option
@tracking_uri_option
def calibrate(output: Path | None, costs: str | None, target: str | None, tracking_uri: str | None) -> None:
    """Fit the timing model's constants to the store's device results, and say how well that works on other cases."""
    from trnlab import settings, timing
    from trnlab.report.console_findings import inert
    from trnlab.sweeps import calibration, stored

    project = settings.load()
    target = target or project.target
    start = None if costs is None else project.chosen_costs(target, costs).table
    output = _replaceable(output)
    store = stored.open_store(tracking_uri, project)
    with store.connection.explained():
        sweeps = store.history("neuron") if store.connection.exists() else []
    found = calibration.calibrate(sweeps, target, start)
    try:
        timing.save_costs(found.fit.costs, output, f"{_FITTED} {_data(found)}")
    except OSError as error:
        raise UnfitEnvironmentError(f"cannot write {output}: {error.strerror}") from None
    for line in _account(found):
        click.echo(inert(line))
    click.echo(f"Wrote {output}. Use it with --costs {output}, or with the setting `costs` under [tool.trnlab].")


def _replaceable(given: Path | None) -> Path:
    """A table that someone wrote is replaced only if it is named."""
    from trnlab import timing

    output = given or Path(DEFAULT_OUTPUT)
    if not output.parent.is_dir():
        raise UsageError(f"cannot write {output}: there is no folder {output.parent}")
    try:
        if output.exists() and output.stat().st_size:
            timing.load_costs(output)
            if given is None and _FITTED not in output.read_text(encoding="utf-8"):
                raise UsageError(f"{output} exists, and calibrate did not write it: name it, or another, with --output")
    except timing.CostTableError:
        raise UsageError(
            f"{output} exists and is no cost table, so it is left alone: choose another --output"
        ) from None
    return output


def _data(found: Calibration) -> str:
    return f"{len(found.measurements)} cases on {', '.join(found.machines)}"


def _account(found: Calibration) -> Iterator[str]:
    fit, unit = found.fit, "kernel" if found.by_kernel else "case"
    yield f"{_FITTED.capitalize()} {_data(found)}." + f" {found.too_large} more are too large to fit." * bool(
        found.too_large
    )
    yield ""
    for name, (old, new) in fit.changes.items():
        yield f"  {name:24}{old:>10g} -> {new:<10g}{new / old - 1:+.1%}"
    yield ""
    yield f"  {'Error of the estimate':40}{'median':>8}{'worst':>8}"
    yield _row("before the fit", fit.before)
    yield _row("on the fitted cases", fit.after)
    yield _row(f"on each {unit} when left out of the fit", fit.left_out)
    yield ""
    for name in sorted(fit.left_out, key=lambda name: -abs(fit.left_out[name]))[:_WORST]:
        yield f"  {fit.left_out[name]:+7.1%}  {name}"
    yield ""
    if not found.by_kernel:
        yield "There are too few kernels to leave one out, so the error on another kernel is not known."
    if _typical(fit.left_out) >= _typical(fit.before):
        yield "On what was left out, the fitted table is no better than the one that it started from."


def _row(label: str, errors: Mapping[str, float]) -> str:
    return f"  {label:40}{_typical(errors):>8.1%}{max(map(abs, errors.values())):>8.1%}"


def _typical(errors: Mapping[str, float]) -> float:
    return median(map(abs, errors.values()))
