import nox

from sessions.common import install_lab, run_lab


@nox.session
def simulate(session: nox.Session) -> None:
    """Check numerics, faults and estimated latency on the CPU; track and gate them."""
    install_lab(session)
    run_lab(session, "simulate", *session.posargs)
