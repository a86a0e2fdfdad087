"""The session that runs on the accelerator."""

import subprocess
import sys

import nox

from sessions.common import EXIT_STATUS, ROOT, install_lab, run_lab


@nox.session(default=False)
def device(session: nox.Session) -> None:
    """Check accuracy and measure latency on the accelerator, tracked and gated."""
    # Straight from the source tree, so that a machine with no device is told so before anything is installed.
    check = [sys.executable, "-B", "-m", "trnlab.backends.neuron.host", *session.posargs]
    if status := subprocess.run(check, cwd=ROOT / "src", check=False).returncode:
        session.error(f"trnlab device ended with exit status {status}: {EXIT_STATUS.get(status, 'stopped')}")
    install_lab(session)
    run_lab(session, "device", "--install-sdk", *session.posargs)
