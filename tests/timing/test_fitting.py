"""Fitting, to times that were made up with a known table."""

from dataclasses import replace

import numpy as np
import pytest

from tests.timing import kernels
from tests.timing.kernels import nl
from trnlab import sim, timing
from trnlab.timing.fitting import Measurement, fit

TRN2 = timing.cost_table("trn2")
TRUE = replace(TRN2, chip=replace(TRN2.chip, launch_us=12, software_issue_us=0.9, scalar_mhz=1000))


def traced(kernel, shape, target="trn2", **switches):
    return sim.run(kernel, (np.zeros(shape, np.float32),), switches, target=target, arithmetic=False).trace


@pytest.fixture(scope="module")
def measurements():
    traces = {f"narrow {n}": traced(kernels.copy, (128, 64 * n), width=64) for n in (1, 4, 16)}
    traces |= {f"scaled {n}": traced(kernels.copy, (128 * n, 128), width=128) for n in (2, 8, 24)}
    traces |= {f"exp {n}": traced(kernels.activations, (128, 2048), functions=(nl.exp,) * n) for n in (1, 8, 32)}
    return [Measurement(name, [t], timing.estimate(t, TRUE).latency_us, name.split()[0]) for name, t in traces.items()]


def worst(errors):
    return max(map(abs, errors))


def test_the_fit_finds_the_table_that_made_the_times_but_not_what_only_a_left_out_group_shows(measurements):
    found = fit(measurements)
    assert worst(found.before.values()) > 0.25
    assert worst(found.after.values()) < 0.03
    assert found.changes["software_issue_us"] == (TRN2.chip.software_issue_us, pytest.approx(0.9, rel=0.05))
    assert "index_us" not in found.changes
    assert worst(error for name, error in found.left_out.items() if not name.startswith("exp")) < 0.05
    assert found.left_out["exp 32"] < -0.08
    each = measurements[-1]
    assert timing.estimate(each.traces[0], found.costs).latency_us / each.measured_us - 1 == found.after[each.name]


def test_one_wild_measurement_moves_little(measurements):
    found = fit([*measurements, measurements[1]._replace(name="wild", measured_us=500)], max_folds=0)
    assert worst(error for name, error in found.after.items() if name != "wild") < 0.06
    assert found.left_out == {}


def test_launches_add_up_with_their_weights_and_the_profilers_time(measurements):
    one, other = (each.traces[0] for each in measurements[:2])
    time = 3 * timing.estimate(one).latency_us + timing.estimate(other).latency_us + 4 * TRN2.chip.profiler_us
    found = fit([Measurement("both", [one, other], time, weights=[3, 1], profiled=True)])
    assert (found.before, found.changes) == ({"both": pytest.approx(0, abs=1e-9)}, {})


def test_an_efficiency_is_not_fitted_above_one():
    trace = traced(kernels.copy, (128, 8192))
    found = fit([Measurement("fast", [trace], 10)], constants={"dma_efficiency": 1}, max_folds=0)
    assert found.costs.chip.dma_efficiency == 1


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda given: [], "no measurement"),
        (lambda given: [given[0]._replace(measured_us=float("nan"))], "positive and finite"),
        (lambda given: [given[0]._replace(traces=[])], "needs the trace"),
        (lambda given: [given[0], given[0]], "two measurements are named"),
        (lambda given: [given[0], Measurement("b", [traced(kernels.copy, (128, 8), "trn3", width=8)], 9)], "one chip"),
    ],
)
def test_bad_measurements_are_refused(measurements, change, said):
    with pytest.raises(ValueError, match=said):
        fit(change(measurements))
