"""`trnlab accept`."""

from __future__ import annotations

from pathlib import Path

import click

from trnlab.cli.options import example, keyword_option, tracking_uri_option


@click.command(epilog=example('trnlab accept 3f9a1c --reason "the new mask costs one more pass"'))
@click.argument("run")
@click.option("--reason", required=True, help="Why the regression is acceptable.")
@click.option("--by", metavar="NAME", help="Who accepts it. By default git's user, else the login name.")
@keyword_option
@tracking_uri_option
def accept(run: str, reason: str, by: str | None, k: tuple[str, ...], tracking_uri: str | None) -> None:
    """Accept the regressions of RUN, so that they become the new level.

    RUN is the id of a sweep's or a case's run, a unique start of one, or '#NUMBER'.
    """
    from trnlab import vcs
    from trnlab.report.summary import printable
    from trnlab.sweeps.stored import open_store
    from trnlab.tracking import acceptance, captions
    from trnlab.tracking.provenance import current_user

    by = by or vcs.user(Path.cwd()) or current_user()
    accepted = acceptance.accept(open_store(tracking_uri).connection, run, by=by, reason=reason, keywords=k)
    for result in accepted:
        percent = captions.change(result)
        click.echo(
            printable(f"accepted {result.case} at LNC {result.lnc}" + (f" ({percent:+.1f}%)" if percent else ""))
        )
    click.echo(
        printable(f"{len(accepted)} accepted by {by}. Later sweeps of this code are held against the new level.")
    )
