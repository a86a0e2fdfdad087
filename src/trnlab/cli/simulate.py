"""`trnlab simulate`."""

from __future__ import annotations

import click

import trnlab
from trnlab.cli.options import SweepCommand, call_sweep, example, sweep_options


@click.command(cls=SweepCommand, epilog=example("trnlab simulate --suite my_suite.py --lnc 2 -k bfloat16"))
@sweep_options
@click.option("--estimate-only", is_flag=True, help="Skip the arithmetic: quick estimates, and no check of outputs.")
@click.option("--no-track", is_flag=True, help="Use no store: quicker, but nothing is compared with a baseline.")
@click.option("--watch", is_flag=True, help="As --no-track, and run the affected cases again on each save.")
@click.option(
    "--simulator",
    type=click.Choice(["trnlab", "vendor"]),
    default="trnlab",
    help="vendor runs the cases on AWS's nki.simulate, if that is installed.",
)
def simulate(**given: object) -> None:
    """Check numerics, faults and estimated latency on the CPU, track them, and gate them against the baseline."""
    call_sweep(trnlab.simulate, given)
