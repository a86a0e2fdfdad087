import numpy as np
import pytest
from ml_dtypes import bfloat16

from tests.cases.judging import X

IDS = np.int32([50_000, 70_001, 128_230])
ROUNDED = IDS.astype(bfloat16).astype(np.int32)


@pytest.mark.parametrize("pack", [lambda *both: both, lambda y, ids: {"y": y, "ids": ids}, lambda y, ids: [(y,), ids]])
def test_one_tolerance_covers_only_the_floats(judged, pack):
    fields = {"reference": lambda x: pack(x, IDS), "atol": 1e-2, "rtol": 1e-2}
    assert "give atol for each output" in judged(pack(X, ROUNDED), **fields).message
    assert judged(pack(X * 1.005, IDS), **fields).status == "passed"


def test_one_tolerance_covers_integers_with_no_float_beside_them_but_no_mask(judged):
    assert judged(IDS + 1, reference=lambda x: IDS, atol=1).status == "passed"
    assert judged((IDS + 1, X > 3), reference=lambda x: (IDS, x > 3), atol=1).status == "passed"
    assert judged((IDS, X > 4), reference=lambda x: (IDS, x > 3), atol=1).status == "failed"


@pytest.mark.parametrize(
    ("atol", "wrong"),
    [((0.5, 1), None), ([0.5, 0], "output[1]"), ((0.1, 1), "output[0]"), ((X / 4, np.ones(3)), None)],
    ids=range(4),
)
def test_each_output_may_have_a_tolerance(judged, atol, wrong):
    result = judged((X + 0.25, IDS + 1), reference=lambda x: (x, IDS), atol=atol)
    assert result.message.startswith(f"{wrong} is wrong") if wrong else result.status == "passed"


def test_a_dict_of_tolerances_follows_the_keys_and_leaves_the_rest_exact(judged):
    fields = {"reference": lambda x: {"a": x, "z": -x}, "atol": {"z": 0.5}}
    assert judged({"z": 0.25 - X, "a": X}, **fields).status == "passed"
    assert judged({"z": -X, "a": X + 0.25}, **fields).status == "failed"
    assert judged({"z": -X, "a": X + 0.25}, **fields | {"atol": {"a": 0.5, "z": 0}}).status == "passed"


@pytest.mark.parametrize(
    ("atol", "message"),
    [((1, 2, 3), "3 entries, but there are 2"), ({"y": 1}, "keys"), ((np.ones(5), 0), "shapes"), ((1, -1), "at least")],
    ids=range(4),
)
def test_tolerances_that_do_not_fit_are_refused(judged, atol, message):
    with pytest.raises(ValueError, match=message):
        judged((X, IDS), reference=lambda x: (x, IDS), atol=atol)
