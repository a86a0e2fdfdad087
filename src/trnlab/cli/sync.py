"""`trnlab sync`."""

from __future__ import annotations

import click

from trnlab.cli.options import example, tracking_uri_option, warn


@click.command(epilog=example("trnlab sync"))
@tracking_uri_option
def sync(tracking_uri: str | None) -> None:
    """Upload the results that an outage or an interruption left in the local journal, exactly once.

    Each sweep goes to the store that it was meant for, unless --tracking-uri or MLFLOW_TRACKING_URI names one.
    A sweep that ran without its baseline is gated now, if this repository has its commit and it had no --baseline.
    """
    import os

    from trnlab import settings
    from trnlab.cases.errors import UnfitEnvironmentError
    from trnlab.sweeps import stored
    from trnlab.sweeps.overview import publish
    from trnlab.tracking import syncing

    project, problems = settings.load(), list[str]()
    store = stored.open_store(tracking_uri, project)
    redirect = bool(tracking_uri or os.environ.get("MLFLOW_TRACKING_URI"))
    uploaded_to: set[str] = set()
    for synced in syncing.sync(store.connection, redirect, stored.LateGate(project), problems.append):
        uploaded_to.add(synced.store)
        click.echo(synced)
    for label in uploaded_to:
        publish(store if label == store.label else stored.open_store(label, project), project, warn)
    if problems:
        raise UnfitEnvironmentError("\n".join(problems))
    if not uploaded_to:
        click.echo("Nothing to upload.")
