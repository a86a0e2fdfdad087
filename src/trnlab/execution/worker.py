"""The inside of a worker process: it takes jobs from its parent, one at a time."""

from __future__ import annotations

import faulthandler
import os
import signal
import sys
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING

from trnlab.cases.errors import UnfitEnvironmentError, UsageError

if TYPE_CHECKING:
    from trnlab.trace import Site

RESTART_CLOCK = "restart-clock"
ANNOUNCED = "announced"
RETURNED = "returned"
RAISED = "raised"
DUMP_STACK = signal.SIGUSR1

_parent: Connection | None = None


def restart_clock() -> None:
    """Start the running case's time limit afresh, after a wait that is no fault of the case."""
    if _parent is not None:
        _parent.send((RESTART_CLOCK, None))


def announce(site: Site | None, example: str) -> None:
    """Say what is about to run, for the message if this process ends without leaving a stack."""
    if _parent is not None:
        _parent.send((ANNOUNCED, (site, example)))


def serve() -> None:
    """Run jobs until the parent hangs up. The arguments are the descriptors of its socket and of the stack file."""
    global _parent
    socket, stacks = int(sys.argv[1]), int(sys.argv[2])
    os.set_inheritable(socket, False)
    _parent = Connection(socket)
    # faulthandler writes from the signal handler itself, so it works even while C code holds the interpreter.
    faulthandler.enable(stacks)
    faulthandler.register(DUMP_STACK, stacks)
    faulthandler.register(signal.SIGTERM, stacks, chain=True)
    sys.breakpointhook = _no_breakpoint
    sys.path[:] = dict.fromkeys([*sys.path, *_parent.recv()])
    while True:
        try:
            function, args = _parent.recv()
        except EOFError:
            return
        try:
            _parent.send((RETURNED, function(*args)))
        except (UsageError, UnfitEnvironmentError) as error:  # anything else ends this process, and so one case
            _parent.send((RAISED, error))


def _no_breakpoint(*args: object, **kwargs: object) -> None:
    print("breakpoint() was passed over, since a worker has no terminal: add --debug")
