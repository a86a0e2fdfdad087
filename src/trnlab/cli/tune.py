"""`trnlab tune`."""

from __future__ import annotations

import click

import trnlab
from trnlab.cli.options import (
    OUTPUT_FILE,
    SweepCommand,
    call_sweep,
    debug_option,
    example,
    ray_option,
    selection_options,
    tracking_uri_option,
)


@click.command(
    cls=SweepCommand,
    epilog=example("trnlab tune -k matmul --lnc 2 --html tuning.html", "trnlab tune --trials 300 --device 5"),
)
@selection_options
@click.option(
    "--trials",
    type=click.IntRange(1, 10_000),
    metavar="N",
    help="The most settings to try for each case and LNC. A larger space is searched with Optuna. Default: 100.",
)
@click.option(
    "--check",
    type=click.Choice(["all", "best"]),
    help="Whose outputs are computed and checked. With best, the search is quicker. Default: all.",
)
@click.option("--device", type=click.IntRange(1), metavar="N", help="Measure the best N, and let that decide.")
@click.option("--results", type=OUTPUT_FILE, metavar="FILE", help="Write the trials as JSON Lines.")
@click.option("--html", type=OUTPUT_FILE, metavar="FILE", help="Write a page that plots the trials.")
@tracking_uri_option
@click.option("--no-track", is_flag=True, help="Do not store the trials in MLflow.")
@ray_option
@debug_option
def tune(**given: object) -> None:
    """Find the fastest correct settings of each case that has a space. An interrupted search resumes by itself."""
    call_sweep(trnlab.tune, given)
