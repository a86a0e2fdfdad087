"""The inside of a worker process: it takes jobs from its parent, one at a time."""

from __future__ import annotations

import faulthandler
import gc
import os
import signal
import sys
from multiprocessing.connection import Connection

from trnlab.backends import supervisor
from trnlab.cases import phases
from trnlab.cases.errors import UnfitEnvironmentError, UsageError

RETURNED = "returned"
RAISED = "raised"
DUMP_STACK = signal.SIGUSR1


def serve() -> None:
    """Run jobs until the parent hangs up. The arguments are the descriptors of its socket and of the stack file."""
    socket, stacks = int(sys.argv[1]), int(sys.argv[2])
    os.set_inheritable(socket, False)
    parent = supervisor.connection = Connection(socket)
    phases.listener = supervisor.tell_phase
    # faulthandler writes from the signal handler itself, so it works even while C code holds the interpreter.
    faulthandler.enable(stacks)
    faulthandler.register(DUMP_STACK, stacks)
    faulthandler.register(signal.SIGTERM, stacks, chain=True)
    sys.breakpointhook = _no_breakpoint
    sys.path[:] = dict.fromkeys([*sys.path, *parent.recv()])
    while True:
        try:
            function, args = parent.recv()
        except EOFError:
            return
        try:
            parent.send((RETURNED, function(*args)))
        except (UsageError, UnfitEnvironmentError) as error:  # anything else ends this process, and so one case
            parent.send((RAISED, error))
        gc.collect(1)  # a few objects in a cycle can hold a case's arrays


def _no_breakpoint(*args: object, **kwargs: object) -> None:
    print("breakpoint() was passed over, since a worker has no terminal: add --debug")
