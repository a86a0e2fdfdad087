"""The time that a diagnosis may take."""

from __future__ import annotations

import time


class OutOfTime(BaseException):
    """It passes through the simulator and the user's code, which take an `Exception` for the kernel's."""


class Clock:
    def __init__(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    def check(self) -> None:
        if time.monotonic() > self._deadline:
            raise OutOfTime
