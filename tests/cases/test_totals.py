import math

import pytest

import trnlab


@pytest.mark.parametrize("weight", [0, -0.5, math.inf, math.nan, True, "2"])
def test_a_weight_must_be_a_positive_number(weight):
    with pytest.raises(ValueError, match="in total step, the weight of f must be a positive number"):
        trnlab.total("step", {"f": weight})
