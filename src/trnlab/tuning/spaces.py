"""Finding the cases that have a space. Only building a case tells, so a backend asks the workers."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from trnlab.backends.base import Examples, blank_result
from trnlab.cases.case import Case
from trnlab.cases.errors import UsageError
from trnlab.cases.result import Result, Status
from trnlab.cases.space import Space, SpaceError, describe
from trnlab.cases.task import Task

if TYPE_CHECKING:
    from trnlab.sweeps.running import Selected

_SPACE = "space"
_NO_VALUES = (
    "an argument is a placeholder, so no setting could pass the accuracy check: pass real arrays. "
    "With --check best, only the winner's output is computed"
)


class SpaceReader:
    """It launches nothing. A case that passes has its space, if any, among the details."""

    name = "spaces"
    examples = Examples.NONE
    real_nki = False
    takes_placeholders = True

    def blank(self, task: Task) -> Result:
        return blank_result(task, backend=self.name, machine=task.target, method="")

    def prepare(self) -> None:
        """It needs no slow import."""

    def run(self, case: Case, task: Task, workdir: Path) -> Result:
        result = self.blank(task).model_copy(update={"status": Status.PASSED, "message": ""})
        try:
            if case.space is not None and not case.has_values:
                raise SpaceError(_NO_VALUES)
            result.details = {} if case.space is None else {_SPACE: describe(case).model_dump_json()}
        except SpaceError as error:
            result.status, result.message = Status.FAILED, f"{case.site}: {error}"
        return result


def find_spaces(chosen: Selected, say: Callable[[str], None]) -> list[tuple[Task, Space, str]]:
    """In the order of the suites, each with the shapes of its arguments. One bad space stops the command at once."""
    found = {}
    for task, result in chosen.run(deque(chosen.tasks), SpaceReader()):
        if result.status in (Status.FAILED, Status.ERROR):
            raise UsageError(f"{task.case} cannot be tuned: {result.message}")
        found[task.key] = result
    spaces = [
        (task, Space.model_validate_json(result.details[_SPACE]), result.inputs)
        for task in chosen.tasks
        if _SPACE in (result := found[task.key]).details
    ]
    skipped = {result.case: result.message for result in found.values() if result.status is Status.SKIPPED}
    for reason in dict.fromkeys(skipped.values()):
        cases = [case for case, why in skipped.items() if why == reason]
        say(f"{cases[0]}{f' and {len(cases) - 1:,} more' * (len(cases) > 1)}: skipped: {reason}")
    if not spaces:
        raise UsageError(
            "none of the chosen cases has a space, so there is nothing to tune: "
            "give a Case one, as in space={'tile': [128, 512, 2048]}"
        )
    return spaces
