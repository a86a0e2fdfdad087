"""`trnlab list`."""

from __future__ import annotations

import click

from trnlab.cli.options import example, full_option, keyword_option, nki_option, suite_option, timeout_option


@click.command("list", epilog=example("trnlab list --suite attention --full"))
@suite_option
@keyword_option
@full_option
@nki_option
@timeout_option
def list_cases(suites: tuple[str, ...], k: tuple[str, ...], full: bool, nki: str | None, timeout: float | None) -> None:
    """Print the id of each case, one to a line. No sweep function is run."""
    from trnlab import settings
    from trnlab.execution import plan
    from trnlab.execution.pool import LocalPool
    from trnlab.sweeps.options import DEFAULT_TIMEOUT_S, choose_release, choose_suites
    from trnlab.sweeps.origins import workplace

    project = settings.load()
    sources = choose_suites(suites, project)
    selection = plan.Selection(sources, k, full, choose_release(nki, project, sources))
    with LocalPool(workplace(project.root), timeout or DEFAULT_TIMEOUT_S) as pool:
        chosen = plan.select(pool, None, selection).chosen
    for planned in chosen:
        if planned.skipped:
            click.echo(f"{planned.entry.case} is skipped: {planned.skipped}", err=True)
        else:
            click.echo(planned.entry.case)
