"""Fit the timing model's free constants to measured launches."""

import math
from collections import defaultdict
from dataclasses import replace
from functools import partial
from statistics import fmean

from trnlab.timing import cost_table
from trnlab.timing.pricing import price_graph
from trnlab.timing.schedule import run_schedule

# Each fit starts from what AWS documents, or else from the effect being absent, and not from the shipped value.
# So a constant that only the left-out family could have shown keeps that start.
STARTS_AND_GRIDS = {
    "software_issue_us": (0.6, [0.5, 0.55, 0.6, 0.625, 0.65, 0.675, 0.7, 0.75]),
    "reload_window": (0, [0, 64, 256, 1024]),
    "stationary_cycles": (0.25, [0, 0.25, 0.5, 0.625, 0.75, 0.875, 1]),
    "dma_efficiency": (0.85, [0.8, 0.85, 0.9, 0.95]),  # the fastest copies on record reach 96% of the peak
    "least_issue_us": (0.6, [0.05, 0.1, 0.15, 0.3, 0.45, 0.6]),
    "warm_up_us": (0, [0, 3, 6, 9]),
    "semaphore_us": (0.1, [0.05, 0.1, 0.15, 0.2, 0.3, 0.4]),
    "scalar_access_cycles": (60, [60, 120, 180, 240, 300]),
    "software_latency_us": (0, [0, 0.25, 0.5, 0.75]),
}
LAUNCHES_US = [7, 7.5, 8, 8.5, 9, 9.5, 10, 10.5, 11, 12]
"""The launch overhead trades off against every other constant, so each step takes the best one for it."""
LEAST_GAIN = 0.0005
"""A step must lower the mean error by this much, so that noise moves nothing."""
TALLEST_BUMP = 0.004
"""A walk goes on over a rise this small, since the error of a schedule is not smooth."""


class Model:
    """The latency of each row's graph under any constants. Folds share what has been worked out."""

    def __init__(self, graphs):
        self._graphs, self._known = graphs, {}

    def latency_us(self, row, constants):
        costs = cost_table(row.chip)
        key = row.id, *(item for item in constants.items() if item[0] != "launch_us")
        if key not in self._known:
            graph, chip = self._graphs[row.id], replace(costs.chip, **constants)
            self._known[key] = run_schedule(graph, price_graph(graph, replace(costs, chip=chip)), chip).end_us
        return constants.get("launch_us", costs.chip.launch_us) + self._known[key]

    def loss(self, rows, constants):
        """The mean absolute log error. A family weighs as the root of its size, so that no one family rules."""
        errors = defaultdict(list)
        for row in rows:
            errors[row.family].append(abs(math.log(self.latency_us(row, constants) / row.latency_us)))
        return fmean(map(fmean, errors.values()), [math.sqrt(len(family)) for family in errors.values()])

    def fit(self, rows):
        """Walk each constant along its grid while that helps, until none moves."""
        constants = {name: start for name, (start, _) in STARTS_AND_GRIDS.items()}
        while True:
            before = constants
            for name, (_, grid) in STARTS_AND_GRIDS.items():
                place = grid.index(constants[name])
                for values in (grid[place + 1 :], grid[:place][::-1]):
                    if (walked := self._walk(rows, constants, name, values)) != constants:
                        constants = walked
                        break
            if constants == before:
                return self._with_launch(rows, constants)

    def _with_launch(self, rows, constants):
        return min((constants | {"launch_us": time} for time in LAUNCHES_US), key=partial(self.loss, rows))

    def _walk(self, rows, constants, name, values):
        best = self.loss(rows, self._with_launch(rows, constants))
        for value in values:
            loss = self.loss(rows, self._with_launch(rows, constants | {name: value}))
            if loss > best + TALLEST_BUMP:
                break
            if loss < best - LEAST_GAIN:
                constants, best = constants | {name: value}, loss
        return constants
