"""`trnlab profile`."""

from __future__ import annotations

import click

import trnlab
from trnlab.cli.options import OUTPUT_FILE, SweepCommand, call_sweep, debug_option, example, selection_options


@click.command(cls=SweepCommand, epilog=example("trnlab profile --suite my_suite.py -k rows=1024 --html profile.html"))
@selection_options
@debug_option
@click.option("--estimate-only", is_flag=True, help="Skip the arithmetic: quicker, and no check of outputs.")
@click.option("--no-advice", is_flag=True, help="Leave out the advice, which takes most of the time.")
@click.option("--json", type=OUTPUT_FILE, metavar="FILE", help="Write the profiles as JSON.")
@click.option("--html", type=OUTPUT_FILE, metavar="FILE", help="Write a page with the source and a timeline.")
def profile(**given: object) -> None:
    """Say why each case takes its estimated time, and what would make it faster. Nothing is tracked."""
    call_sweep(trnlab.profile, given)
