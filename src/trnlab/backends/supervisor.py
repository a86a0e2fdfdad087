"""What a running case tells the process that holds it to its time limit. Without such a process, nothing is sent."""

from __future__ import annotations

from multiprocessing.connection import Connection
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trnlab.trace import Site

RESTART_CLOCK = "restart-clock"
ANNOUNCED = "announced"
PHASE = "phase"
SECRETS = "secrets"

connection: Connection | None = None


def restart_clock() -> None:
    """Start the running case's time limit afresh, after a wait that is no fault of the case."""
    if connection is not None:
        connection.send((RESTART_CLOCK, None))


def tell_phase(words: str) -> None:
    if connection is not None:
        connection.send((PHASE, words))


def announce(site: Site | None, example: str) -> None:
    """Say what is about to run, for the message if this process ends without leaving a stack."""
    if connection is not None:
        connection.send((ANNOUNCED, (site, example)))
