"""The unit of work that is sent to a worker."""

from __future__ import annotations

from pydantic import BaseModel, ConfigDict, JsonValue

from trnlab.cases.result import case_digest
from trnlab.trace.releases import NO_CHOICE, Choice


class Task(BaseModel):
    """One case at one LNC: all that a worker needs to rebuild the case and run it."""

    model_config = ConfigDict(frozen=True)

    source: str
    """The suite's file path or module name."""
    suite: str
    case: str
    """The case id, `<suite>/<function>[name=value,...]`."""
    params: dict[str, JsonValue]
    lnc: int
    target: str
    nki: Choice = NO_CHOICE
    seed: int
    full: bool = False
    timed: bool = True
    """False for an example of a property sweep, which is only checked."""
    inputs_of: str = ""
    """The id from which the inputs are drawn, if it is not the case's own."""

    @property
    def key(self) -> tuple[str, int]:
        """Equal to its result's, also if that has a masked id."""
        return case_digest(self.case), self.lnc
