import nox

from sessions.common import install_for_development


@nox.session
def tests(session: nox.Session) -> None:
    """Run the project's tests. Arguments after -- reach pytest."""
    install_for_development(session, "test")
    session.run("python", "-m", "compileall", "-q", "src")  # once, and not in each of the processes that tests start
    arguments = session.posargs or ["--numprocesses=logical", "--maxprocesses=4", "--dist=loadfile"]
    session.run("pytest", *arguments, env={"OMP_NUM_THREADS": "1"})  # the workers already fill the cores
