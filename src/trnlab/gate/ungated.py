"""Results whose history could not be had, and which may yet be gated."""

from __future__ import annotations

from trnlab.cases.result import Result, Status, Verdict
from trnlab.gate.history import Point

UNGATED = "NOT GATED: the store could not be reached, so nothing was compared with a baseline"


def ungated(result: Result) -> Result:
    if result.status != Status.PASSED:
        return result
    verdicts = [
        Verdict(metric=metric, outcome="no-baseline", value=value, reason="no-store", summary=UNGATED, message=UNGATED)
        for metric, value in Point.of(result).values.items()
    ]
    return result.model_copy(update={"verdicts": verdicts, "message": f"{result.message}\n{UNGATED}".lstrip("\n")})


def before_gating(result: Result) -> Result:
    """What `ungated` was given."""
    return result.model_copy(update={"verdicts": [], "message": result.message.removesuffix(UNGATED).rstrip("\n")})
