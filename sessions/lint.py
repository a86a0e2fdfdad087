import nox

from sessions.common import install_for_development


@nox.session
def lint(session: nox.Session) -> None:
    """Check format, style, types and the import rules."""
    install_for_development(session, "lint", "--no-compile")  # mypy reads the libraries, and never runs them
    session.run("ruff", "format", "--check")
    session.run("ruff", "check")
    session.run("mypy")
    session.run("lint-imports", "--no-logo")
