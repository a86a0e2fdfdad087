"""`trnlab sync`."""

from __future__ import annotations

import click

from trnlab.cli.options import example, tracking_uri_option


@click.command(epilog=example("trnlab sync"))
@tracking_uri_option
def sync(tracking_uri: str | None) -> None:
    """Upload the results that an outage or an interruption left in the local journal, exactly once.

    Each sweep goes to the store that it was meant for, unless --tracking-uri or MLFLOW_TRACKING_URI names one.
    A sweep that ran without its baseline is gated now, if its commit is still checked out and it had
    no --baseline.
    """
    import os

    from trnlab.cli import stored
    from trnlab.tracking import syncing

    redirect = bool(tracking_uri or os.environ.get("MLFLOW_TRACKING_URI"))
    uploads = 0
    for synced in syncing.sync(stored.open_store(tracking_uri).connection, redirect, stored.gate_here, stored.reports):
        uploads += 1
        click.echo(f"Uploaded sweep {synced.run_id} to {synced.store}: {synced.verdict} ({synced.counts})")
    if not uploads:
        click.echo("Nothing to upload.")
