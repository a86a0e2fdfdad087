"""The trials of a search over a case's space, and which of them wins."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import BaseModel

from trnlab.cases.result import DEVICE_LATENCY, ESTIMATED_LATENCY, HOST_LATENCY, Result, Status
from trnlab.cases.space import Point, Space

TOO_CLOSE = 0.05
"""Estimates within this share of each other do not say which setting is faster. `bench_tune.py` shows why."""
NAMED = 5
"""So many of those runners-up are named, and so must have passed the accuracy check."""


class Trial(BaseModel):
    """One setting of one case at one LNC."""

    point: Point
    simulated: Result
    measured: Result | None = None

    @property
    def estimate_us(self) -> float | None:
        """None if the simulator ruled it out."""
        return self.simulated.metrics.get(ESTIMATED_LATENCY) if self.simulated.status is Status.PASSED else None

    @property
    def clock(self) -> str | None:
        """That of its measurement, if it passed one."""
        samples = self.measured.samples if self.measured and self.measured.status is Status.PASSED else {}
        return next((name for name in (DEVICE_LATENCY, HOST_LATENCY) if samples.get(name)), None)

    @property
    def measured_us(self) -> float | None:
        """The lower quartile, which the gate judges too."""
        return float(np.quantile(self.measured.samples[self.clock], 0.25)) if self.measured and self.clock else None

    @property
    def is_out(self) -> bool:
        return self.estimate_us is None or (self.measured is not None and self.clock is None)

    @property
    def deciding(self) -> Result:
        return self.measured or self.simulated

    @property
    def status(self) -> str:
        """A result's, or `unchecked` if its output was never computed."""
        if self.deciding.status is not Status.PASSED:
            return self.deciding.status.value
        return "error" if self.is_out else "passed" if self.simulated.checked else "unchecked"

    @property
    def message(self) -> str:
        if self.is_out and self.deciding.status is Status.PASSED:
            return self.deciding.message or "the run gave no time"
        return self.deciding.message

    @property
    def metrics(self) -> dict[str, float]:
        measured = {f"{self.clock}_p25_us": self.measured_us} if self.measured_us else {}
        return (self.measured.metrics if self.measured else {}) | self.simulated.metrics | measured


@dataclass
class Search:
    """All trials of one case at one LNC."""

    case: str
    lnc: int
    space: Space
    trials: dict[Point, Trial] = field(default_factory=dict)
    """In the order in which they were chosen."""
    on_device: bool = False
    """Whether only a measured setting can win."""

    def by_estimate(self) -> list[Trial]:
        """Those that the simulator did not rule out, fastest first. On a tie, the present setting stays."""
        valid = (trial for trial in self.trials.values() if trial.estimate_us is not None)
        return sorted(valid, key=lambda trial: (trial.estimate_us, trial.point != self.space.current, trial.point))

    def ranking(self) -> list[Trial]:
        """Those that are not out: the measured ones by their measurement, then the others by their estimate."""
        standing = (trial for trial in self.by_estimate() if not trial.is_out)
        return sorted(standing, key=lambda trial: trial.measured_us or math.inf)

    @property
    def best(self) -> Trial | None:
        """It has passed the case's accuracy check."""
        first = next(iter(self.ranking()), None)
        return first if first and first.status == "passed" and (first.clock or not self.on_device) else None

    def too_close(self) -> list[Trial]:
        """The runners-up whose estimates do not tell them from the best, and that no measurement has decided on."""
        best = self.best
        limit = (1 + TOO_CLOSE) * (best.estimate_us or 0) if best else 0
        return [each for each in self.ranking()[1:] if not each.measured and (each.estimate_us or 0) <= limit]

    def name(self, trial: Trial) -> str:
        return ", ".join(f"{name}={code}" for name, code in self.space.code(trial.point).items())

    def lines(self) -> list[dict[str, Any]]:
        """Those of `--results`."""
        best = self.best
        return [
            {
                "case": self.case,
                "lnc": self.lnc,
                "settings": self.space.values(trial.point),
                "status": trial.status,
                "message": trial.message,
                "metrics": trial.metrics,
                "best": trial is best,
                "findings": trial.deciding.model_dump(mode="json", include={"findings"})["findings"],
            }
            for trial in self.trials.values()
        ]
