"""Whether the NKI release that applies has a name, a keyword or a behaviour. `trace.differences` is the table."""

from __future__ import annotations

from trnlab.sim.state.choice import chosen_release
from trnlab.sim.state.context import report, running
from trnlab.sim.state.environment import wants_parser
from trnlab.trace import differences
from trnlab.trace.releases import describe_releases


class NotInRelease(AttributeError):
    """So that `hasattr` tells a kernel which release it has, as it does with AWS's package."""

    def __init__(self, entry: str) -> None:
        self.problem, self.remedy = explain_absence(entry)
        super().__init__(f"{self.problem}; {self.remedy}")


def has(entry: str) -> bool:
    core, release = running.get(), chosen_release()
    return entry not in differences.lacking(release, wants_parser(release) if core is None else core.machine.has_parser)


def require_feature(entry: str) -> None:
    if not has(entry):
        report("not-in-release", *explain_absence(entry))


def note_deprecation(entry: str) -> bool:
    """Report it if the release deprecates it, and say so. With none chosen, nearly every kernel would be told."""
    since, remedy = differences.DEPRECATIONS[entry]
    if (release := chosen_release()) is None or release < since:
        return False
    report("deprecated-form", f"{entry} is deprecated from NKI {since}", remedy)
    return True


def explain_absence(entry: str) -> tuple[str, str]:
    release, releases = chosen_release(), differences.SPANS[entry]
    if release in releases:
        return f"{entry} does not exist under {differences.PARSER}", "unset that variable"
    problem = f"{entry} is not in NKI {release}, only in {describe_releases(releases)}"
    return problem, "do without it, or choose the release that you compile with"
