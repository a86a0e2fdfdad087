import nox

from sessions.common import ROOT, build_wheel


@nox.session
def build(session: nox.Session) -> None:
    """Build two wheels into dist/: the lab's, and one of the kernels alone."""
    for project in ROOT, ROOT / "packaging" / "kernels":
        session.log(f"Built {build_wheel(session, ROOT / 'dist', project)}")
