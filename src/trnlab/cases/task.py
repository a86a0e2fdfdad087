"""The unit of work that is sent to a worker."""

from __future__ import annotations

from pydantic import BaseModel, ConfigDict, JsonValue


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
    seed: int
    full: bool = False
    timed: bool = True
    """False for an example of a property sweep, which is only checked."""
