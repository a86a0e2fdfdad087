"""`trnlab rules`."""

from __future__ import annotations

import click

from trnlab.cli.options import example


@click.command("rules", epilog=example("trnlab rules partition-start"))
@click.argument("rule", required=False)
def rules(rule: str | None) -> None:
    """Print every rule with its kind, severity, releases, chips and source, or one RULE in full.

    RULE may also be a kind, or an error code of the compiler's, such as NCC_IBIR155.
    """
    from trnlab.report import rule_list
    from trnlab.trace import rules as catalogue

    if rule is None:
        click.echo(rule_list.table(catalogue.RULES))
    elif found := catalogue.search(rule):
        click.echo("\n\n".join(map(rule_list.in_full, found)))
    else:
        raise click.UsageError(f"{rule!r} is no rule, kind or error code; the nearest is {catalogue.nearest(rule)!r}")
