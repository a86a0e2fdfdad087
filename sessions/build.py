import nox

from sessions.common import ROOT, build_wheel


@nox.session
def build(session: nox.Session) -> None:
    """Build the wheel into dist/."""
    session.log(f"Built {build_wheel(session, ROOT / 'dist')}")
