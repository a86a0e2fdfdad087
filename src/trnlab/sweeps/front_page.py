"""The lab's front page, as it may be stored."""

from __future__ import annotations

from trnlab.gate.overview import Overview
from trnlab.privacy.secrets import scrub
from trnlab.report.front_page import Link, render
from trnlab.settings import Settings
from trnlab.sweeps.edits import Editions
from trnlab.tracking import Store


def front_page(overview: Overview, store: Store, project: Settings, links: Link | None = None) -> str:
    return scrub(render(overview, Editions(store, project).between, links))
