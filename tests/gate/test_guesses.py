"""A verdict says when the change rests on a guess about the compiler."""

import numpy as np
import pytest

from tests.gate import results
from tests.timing import kernels
from trnlab import sim
from trnlab.backends.launches import price_traces
from trnlab.gate import Gate, Sweep


def result_of(**switches):
    arrays = np.zeros((2048, 512), np.float32), np.zeros((128, 512), np.float32)
    result = results.result(code_hash=str(switches))
    price_traces([sim.run(kernels.scale, arrays, switches, arithmetic=False).trace]).fill(result)
    return result


@pytest.mark.parametrize(
    ("before", "after", "outcome", "is_a_guess"),
    [
        ({}, {"one_buffer": True}, "regressed", True),
        ({"one_buffer": True}, {}, "improved", True),
        ({}, {"hoisted": False}, "regressed", False),
    ],
)
def test_one_tile_through_a_loop_is_named_as_a_guess(before, after, outcome, is_a_guess):
    baseline = Sweep.of([result_of(**before)], run_id="before", time=1.0)
    (verdict,) = Gate(Sweep("after", 2.0), [baseline]).judge(result_of(**after)).verdicts
    assert verdict.outcome == outcome
    guesses = [cause for cause in verdict.causes if "rests on a guess" in cause]
    assert ["written again" in guess for guess in guesses] == [True] * is_a_guess


def test_pricing_again_drops_a_guess_that_no_longer_holds():
    result = result_of(one_buffer=True)
    assert result.metrics["guess_tile_reuse_us"] > 0
    price_traces([sim.run(lambda: None).trace]).fill(result)
    assert "guess_tile_reuse_us" not in result.metrics


def test_a_slower_order_of_the_same_work_is_named_as_a_guess():
    before, after = result_of(), result_of()
    after.code_hash = "reordered"
    after.metrics["estimated_latency_us"] *= 1.05
    (verdict,) = Gate(Sweep("after", 2.0), [Sweep.of([before], run_id="before", time=1.0)]).judge(after).verdicts
    assert any("rests on a guess" in cause and "the work is the same" in cause for cause in verdict.causes)
