"""`trnlab accept`."""

from __future__ import annotations

import click

from trnlab.cli.options import example, keyword_option, tracking_uri_option, warn


@click.command(epilog=example('trnlab accept 3f9a1c --reason "the new mask costs one more pass"'))
@click.argument("run")
@click.option("--reason", required=True, help="Why the regression is acceptable.")
@click.option("--by", metavar="NAME", help="Who accepts it. By default git's user, else the login name.")
@click.option("--record", metavar="TEXT", help="What a failing sweep printed. With it, the store need not have RUN.")
@keyword_option
@tracking_uri_option
def accept(
    run: str, reason: str, by: str | None, record: str | None, k: tuple[str, ...], tracking_uri: str | None
) -> None:
    """Accept the regressions of RUN. In a git checkout this writes a record to commit with the change.

    RUN is the id of a sweep's or a case's run, a unique start of one, or '#NUMBER'.
    """
    from trnlab.report.console_findings import short_path
    from trnlab.report.summary import printable
    from trnlab.sweeps import accepting

    accepted = accepting.accept(
        run, reason=reason, by=by, keywords=k, token=record, tracking_uri=tracking_uri, say=warn
    )
    for entry in accepted.entries:
        click.echo(printable(f"accepted {entry.case} at LNC {entry.lnc} ({entry.metric} {entry.change}".strip() + ")"))
    then = (
        f"Commit {short_path(str(accepted.file))} with the change." if accepted.file else "The store has the new level."
    )
    click.echo(printable(f"{len(accepted.entries)} accepted by {accepted.by}. {then}"))
