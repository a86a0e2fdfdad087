import nox

from sessions.common import install_lab, run_lab


@nox.session
def ui(session: nox.Session) -> None:
    """Serve the MLflow UI on the store, on loopback."""
    install_lab(session, extras="")
    run_lab(session, "ui", *session.posargs)
