"""The lab's front page, as it may be stored."""

from __future__ import annotations

from trnlab.gate.overview import Overview
from trnlab.privacy.secrets import scrub
from trnlab.report.front_page import render
from trnlab.settings import Settings
from trnlab.sweeps.edits import Editions
from trnlab.tracking import Store


def front_page(overview: Overview, store: Store, project: Settings) -> str:
    return scrub(render(overview, Editions(store, project).between, store.address_of))
