"""A store's regressions and trends, as this clone's commits and committed acceptances make them."""

from __future__ import annotations

from dataclasses import replace

from trnlab import vcs
from trnlab.gate.commits import Commits
from trnlab.gate.overview import Overview
from trnlab.gate.records import Grants
from trnlab.gate.standing import settled
from trnlab.privacy.secrets import Scrubber
from trnlab.settings import Settings
from trnlab.sweeps import record_files
from trnlab.tracking import Store


def overview(store: Store, project: Settings) -> Overview:
    """Of all backends. It only reads."""
    home, lineage = store.connection.root, vcs.lineage(project.root, project.default_branch)
    sweeps = [settled(sweep, lineage) for sweep in store.judged_sweeps()]
    if lineage is None:
        return Overview(sweeps)
    commits = vcs.commits(project.root, project.default_branch)
    tips = dict.fromkeys([*commits.trunk[-1:], "HEAD"])
    grants = {grant.id: grant for tip in tips for grant in record_files.at_commit(home, tip)}
    return Overview(sweeps, _without_secrets(commits, {sweep.commit for sweep in sweeps}), Grants(grants.values()))


def _without_secrets(commits: Commits, shown: set[str]) -> Commits:
    scrubber, known = Scrubber(), commits.known
    masked = {name: known[name]._replace(subject=scrubber.text(known[name].subject)) for name in shown & known.keys()}
    return replace(commits, known={**known, **masked})
