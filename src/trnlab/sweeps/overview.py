"""A store's regressions and trends, as this clone's commits and committed acceptances make them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

from trnlab import vcs
from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.gate import Sweep
from trnlab.gate.commits import Commits
from trnlab.gate.overview import Overview
from trnlab.gate.records import Grant, Grants
from trnlab.gate.standing import settled
from trnlab.privacy.secrets import Scrubber
from trnlab.settings import Settings
from trnlab.sweeps import record_files
from trnlab.sweeps.front_page import front_page
from trnlab.tracking import Store


def overview(store: Store, project: Settings) -> Overview:
    """Of all backends. It only reads."""
    return _survey(store, project, store.judged_sweeps())


def publish(store: Store, project: Settings, say: Callable[[str], None]) -> Overview | None:
    """Bring the UI's states and front page up to date. No command fails over that: the next makes up for it."""
    try:
        return store.publish(partial(_survey, store, project), lambda found: front_page(found, store, project))
    except (UnfitEnvironmentError, UsageError) as error:
        say(f"The UI's lists of regressions and its front page may be out of date: {error}")
        return None


def _survey(store: Store, project: Settings, stored: Sequence[Sweep]) -> Overview:
    home, lineage = store.connection.root, vcs.lineage(project.root, project.default_branch)
    sweeps = [settled(sweep, lineage) for sweep in stored]
    if lineage is None:
        return Overview(sweeps)
    commits = vcs.commits(project.root, project.default_branch)
    tips = dict.fromkeys([*commits.trunk[-1:], next(reversed(list(lineage.ancestors)))])
    mask = cache(Scrubber().text)
    grants = {grant.id: _masked(grant, mask) for tip in tips for grant in record_files.at_commit(home, tip)}
    return Overview(sweeps, _without_secrets(commits, {each.commit for each in sweeps}, mask), Grants(grants.values()))


def _masked(grant: Grant, mask: Callable[[str], str]) -> Grant:
    """A record may have been edited since `trnlab accept` masked its words."""
    words = {"by": mask(grant.record.by), "reason": mask(grant.record.reason)}
    return replace(grant, record=grant.record.model_copy(update=words), file=mask(grant.file))


def _without_secrets(commits: Commits, shown: set[str], mask: Callable[[str], str]) -> Commits:
    known = commits.known
    masked = {name: known[name]._replace(subject=mask(known[name].subject)) for name in shown & known.keys()}
    return replace(commits, known={**known, **masked})
