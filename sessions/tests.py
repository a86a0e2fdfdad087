import os

import nox

from sessions.common import install_for_development


@nox.session
def tests(session: nox.Session) -> None:
    """Run the project's tests. Arguments after -- reach pytest."""
    install_for_development(session, "test")
    session.run("python", "-m", "compileall", "-q", "src")  # once, and not in each of the processes that tests start
    workers = min((os.cpu_count() or 1) + 1, 4)  # one more than the cores, since many tests wait for a server
    session.run("pytest", *(session.posargs or [f"--numprocesses={workers}", "--dist=loadfile"]))
