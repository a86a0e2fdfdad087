import enum

import ml_dtypes
import numpy as np
import pytest

import trnlab
from trnlab.cases.space import SpaceError, describe, with_settings
from trnlab.sim.nki import isa as nisa
from trnlab.sim.nki import language as nl


class Order(enum.Enum):
    rows = 1


def kernel(x, tile=512, depth=2): ...


def case(space, **changes):
    return trnlab.Case(kernel=kernel, args=(np.ones(1),), reference=abs, space=space, **changes)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({}, "the space is empty"),
        ({"tile": []}, "gives 'tile' no values"),
        ({"tiles": [1]}, "no keyword argument of the kernel; did you mean 'tile'"),
        ({3: [1]}, "it has tile, depth"),
        ({"x": [1]}, "passes by position"),
        ({"tile": 512}, "a list of values"),
        ({"tile": "512"}, "a list of values"),
        ({"tile": range(10**18)}, "more than 10,000 values"),
        ([128, 512], "must be a dict"),
    ],
)
def test_a_bad_space_is_refused_by_tune_alone(space, message):
    built = case(space)
    with pytest.raises(SpaceError, match=message):
        describe(built)


def test_numbers_are_sorted_and_count_once_and_the_present_setting_is_found():
    space = describe(case({"tile": np.array([512, 128, 512]), "depth": {3, 1, 2}}, kwargs={"depth": 3}))
    assert [axis.values for axis in space.axes] == [[128, 512], [1, 2, 3]]
    assert (space.size, space.values(space.current)) == (6, {"tile": 512, "depth": 3})
    assert describe(case({"tile": [128]})).current is None


def test_each_value_is_written_as_code_that_gives_it_back():
    trnlab.sim.install()
    values = [None, True, 1, 1.0, "a'b", (128,), [1, (2, 3)], float("inf"), nl.bfloat16, nl.add, nisa.engine.vector]
    values += [np.float16, ml_dtypes.bfloat16, np.dtype("int8"), Order.rows, lambda: 1, lambda: 2, np.arange(3)]
    built = case({"tile": values}, budget_us=1)
    names = {"np": np, "nl": nl, "nisa": nisa, "ml_dtypes": ml_dtypes, "Order": Order, "space": built.space}
    for value, code in zip(values, describe(built).axes[0].code, strict=True):
        trial = with_settings(built, {"tile": code})
        assert (trial.kwargs["tile"] is value, trial.budget_us) == (True, None)
        assert (again := eval(code, names)) is value or (again == value and type(again) is type(value))
    with pytest.raises(SpaceError, match="no longer has tile=7"):
        with_settings(built, {"tile": "7"})
