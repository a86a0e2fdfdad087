"""`trnlab prune`."""

from __future__ import annotations

from functools import partial

import click

from trnlab.cli.options import example, tracking_uri_option

DEFAULT_KEEP = 20


@click.command(epilog=example("trnlab prune --keep 5 --dry-run"))
@click.option(
    "--keep",
    type=click.IntRange(0),
    metavar="N",
    help=f"Leave each backend's N newest sweeps whole. [default: {DEFAULT_KEEP}, or 1 with --older-than]",
)
@click.option("--older-than", type=click.FloatRange(0), metavar="DAYS", help="Leave younger sweeps whole.")
@click.option("--dry-run", is_flag=True, help="Say what would be freed, and delete nothing.")
@tracking_uri_option
def prune(keep: int | None, older_than: float | None, dry_run: bool, tracking_uri: str | None) -> None:
    """Free the wheels, reports, NEFFs, traces and logs of this repository's old sweeps. Metrics and baselines stay."""
    from rich.filesize import decimal

    from trnlab import settings
    from trnlab.sweeps import stored
    from trnlab.tracking import pruning

    if keep is None:
        keep = DEFAULT_KEEP if older_than is None else 1
    project = settings.load()
    connection, in_use = stored.open_store(tracking_uri, project).connection, partial(stored.baselines_in_use, project)
    freed = pruning.prune(connection, in_use, keep=keep, older_than_days=older_than or 0, dry_run=dry_run)
    verb = "Would free" if dry_run else "Freed"
    whole = [f"the newest {keep}"] * bool(keep) + [f"{freed.baselines} in use as a baseline"] * bool(freed.baselines)
    spared = f"; {' and '.join(whole)} stay whole" if whole else ""
    pruned = f"{freed.sweeps} sweeps" + f" and {freed.searches} searches of trnlab tune" * bool(freed.searches)
    click.echo(f"{verb} {decimal(freed.bytes)} in {freed.files} files of {pruned}{spared}.")
