"""`trnlab ui`."""

from __future__ import annotations

from contextlib import suppress

import click

from trnlab.cli.options import example, tracking_uri_option, warn


@click.command(epilog=example("trnlab ui --port 5001"))
@click.option("--port", type=click.IntRange(0, 65535), default=5000, show_default=True, help="0 takes any free port.")
@tracking_uri_option
def ui(port: int, tracking_uri: str | None) -> None:
    """Serve the MLflow UI on the store, on loopback. For a tracking server, print its links."""
    from trnlab import settings
    from trnlab.sweeps.overview import publish
    from trnlab.sweeps.stored import open_store
    from trnlab.tracking import server

    project = settings.load()
    connection = open_store(tracking_uri, project).connection

    def refresh() -> None:
        publish(open_store(tracking_uri, project), project, warn)

    def announce(address: str) -> None:
        click.echo(f"MLflow UI: {address}")
        for label, link in server.entry_links(connection, address).items():
            click.echo(f"  {label}: {link}")

    if connection.is_server:
        refresh()
        announce(connection.label)
        return
    with suppress(KeyboardInterrupt):
        server.serve(connection, port, announce, refresh)
