"""`trnlab reproduce`."""

from __future__ import annotations

import tempfile
from pathlib import Path

import click

from trnlab.cli.options import example, tracking_uri_option


@click.command(epilog=example("trnlab reproduce 3f9a1c"))
@click.argument("run")
@click.option("--no-install", is_flag=True, help="Use this environment's packages even where the run pinned others.")
@tracking_uri_option
def reproduce(run: str, no_install: bool, tracking_uri: str | None) -> None:
    """Run RUN again from its logged wheel, suite files, pins and seed, and show what differs.

    RUN is the id of a sweep's or a case's run, a unique start of one, or '#NUMBER'. This executes the code that is
    stored with it. Nothing is logged. The exit status is 1 if anything differs.
    """
    from trnlab.report.summary import printable
    from trnlab.sweeps import reproduction, stored_tree
    from trnlab.sweeps.stored import open_store

    with tempfile.TemporaryDirectory(prefix="trnlab-reproduce-") as folder:
        original = stored_tree.fetch(open_store(tracking_uri).connection, run, Path(folder))
        total = len(original.results)
        click.echo(f"Reproducing {total} results of sweep {original.run_id} with seed {original.provenance.seed}")
        again = {result.key: result for result in reproduction.rerun(original, click.echo, not no_install)}
    simulated = not original.is_measured
    differing = 0
    for before in original.results:
        if lines := list(reproduction.differences(before, again.get(before.key), simulated)):
            differing += 1
            click.echo(printable("\n    ".join([f"{before.case} at LNC {before.lnc} differs", *lines])))
    if differing:
        click.echo(f"{differing} of {total} results differ.")
        raise SystemExit(1)
    if simulated:
        click.echo(f"All {total} results are bit-identical.")
    else:
        click.echo(f"All {total} results have the same status and accuracy. Measured times are not compared.")
