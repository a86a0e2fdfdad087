"""The unit of work that is sent to a worker."""

from __future__ import annotations

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from trnlab.cases.result import StoredLaunch, case_digest
from trnlab.trace.releases import NO_CHOICE, Choice


class BaselineNeffs(BaseModel):
    """A stored device result's launches, with the files that they name."""

    launches: list[StoredLaunch]
    files: dict[str, bytes] = Field(repr=False)

    def of_part(self, number: int) -> BaselineNeffs | None:
        launches = [launch for launch in self.launches if launch.part == number]
        return BaselineNeffs(launches=launches, files=self.files) if launches else None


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
    settings: dict[str, str] = {}
    """For a trial of `trnlab tune`: the code of the value that each argument of the case's space is to have."""
    against: BaselineNeffs | None = None
    """Set if the case is to be timed in turns with these."""

    @property
    def key(self) -> tuple[str, int]:
        """Equal to its result's, also if that has a masked id."""
        return case_digest(self.case), self.lnc
