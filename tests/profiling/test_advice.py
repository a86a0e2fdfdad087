"""Each rule finds its line, promises what its fix gains, and keeps quiet where the fix cannot be made."""

import linecache

import numpy as np
import pytest

from tests.profiling.twins import TWINS
from trnlab.profiling import profile
from trnlab.profiling.advice.rules import RULES


def tip_for(rule, found):
    return next((tip for tip in found.advice if tip.rule == rule), None)


@pytest.mark.parametrize("twin", TWINS.values(), ids=TWINS)
def test_the_promised_gain_is_within_30_percent_of_what_the_fix_gains(twin):
    slow, fixed = twin.launch(fixed=False), twin.launch(fixed=True)
    expected = np.asarray(slow.outputs, np.float32)
    np.testing.assert_allclose(
        np.asarray(fixed.outputs, np.float32), expected, atol=0.02 * np.median(abs(expected)), rtol=0.05
    )
    tip = tip_for(twin.rule, profile(slow.trace))
    assert any(linecache.getline(frame.file, frame.line).endswith("# here\n") for frame in tip.stack)
    assert tip.gain_us == pytest.approx(slow.estimate.latency_us - fixed.estimate.latency_us, rel=0.3)
    again = tip_for(twin.rule, profile(fixed.trace))
    assert again is None or again.gain_us < tip.gain_us / 2


def test_every_rule_has_a_twin():
    assert {twin.rule for twin in TWINS.values()} == set(RULES)
