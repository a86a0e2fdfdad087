"""`trnlab list`."""

from __future__ import annotations

import click

from trnlab.cli.options import example, full_option, keyword_option, suite_option, timeout_option


@click.command("list", epilog=example("trnlab list --suite attention --full"))
@suite_option
@keyword_option
@full_option
@timeout_option
def list_cases(suites: tuple[str, ...], k: tuple[str, ...], full: bool, timeout: float | None) -> None:
    """Print the id of each case, one to a line. No sweep function is run."""
    from trnlab import settings
    from trnlab.execution import plan
    from trnlab.execution.pool import LocalPool
    from trnlab.sweeps.options import DEFAULT_TIMEOUT_S, choose_suites
    from trnlab.sweeps.origins import workplace

    project = settings.load()
    selection = plan.Selection(choose_suites(suites, project), k, full)
    with LocalPool(workplace(project.root), timeout or DEFAULT_TIMEOUT_S) as pool:
        chosen = plan.select(pool, None, selection).chosen
    for planned in chosen:
        if planned.skipped:
            click.echo(f"{planned.entry.case} is skipped: {planned.skipped}", err=True)
        else:
            click.echo(planned.entry.case)
