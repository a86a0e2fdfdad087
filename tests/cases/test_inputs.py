"""Whether a kernel's copy of an input still has the bits that it was given."""

import numpy as np
import pytest

from trnlab import Case
from trnlab.cases.inputs import Inputs


def inputs_of(x):
    return Inputs(Case(kernel=lambda x: None, args=(x,), check=bool))


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64", "complex128", "S3", "object"])
@pytest.mark.parametrize(("before", "after"), [(1, 2), (2, 1)])
def test_a_changed_element_is_seen_in_any_type(dtype, before, after):
    inputs = inputs_of(np.full((2, 3), before, dtype))
    assert inputs.overwritten(None) == []
    inputs.args[0][1, 2] = after
    (finding,) = inputs.overwritten(None)
    assert (finding.severity, "argument 'x' is overwritten" in finding.message) == ("error", True)


def test_nan_is_unchanged_and_a_zero_of_the_other_sign_is_not():
    inputs = inputs_of(np.float32([np.nan, 0]))
    assert inputs.overwritten(None) == []
    inputs.args[0][1] = -0.0
    assert len(inputs.overwritten(None)) == 1


def test_an_output_that_may_be_a_copy_of_the_changed_input_makes_it_a_warning():
    inputs = inputs_of(np.zeros((2, 3), np.float32))
    (x,) = inputs.args
    x += 1
    assert inputs.overwritten(x[0]) == []
    ways = [(x.flatten(), True), (x.copy(), False), (x + 1, True), (x.astype(np.float16), True), (np.ones(6), True)]
    assert [inputs.overwritten(*way)[0].severity for way in ways] == ["warning"] + ["error"] * 4
