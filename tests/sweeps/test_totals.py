"""Cases with several launches, and weighted totals of cases."""

import pytest

from tests.sweeps.checkout import KERN, statuses

STEP = """\
import trnlab
from kern import triple
from other import again


@trnlab.sweep(cols=[512, 2048])
def layer(rng, cols):
    x = rng.standard_normal((128, cols)).astype("float32")
    return trnlab.Case(kernel=lambda x: again(triple(triple(x))), args=(x,), reference=lambda x: x * 3 * 3 * 3)


trnlab.total("step", {"layer[cols=2048]": 32, "mine/layer[cols=512]": 0.5})
"""


@pytest.fixture
def model(repo):
    repo.add({"mine.py": STEP, "other.py": KERN.replace("triple", "again")})
    repo.commit()
    return repo


def test_a_total_is_the_weighted_sum_and_is_gated_and_blamed_like_a_case(model):
    small, large, total = model.sim().results
    for metric in ("estimated_latency_us", "hbm_bytes", "launches"):
        assert total["metrics"][metric] == pytest.approx(32 * large["metrics"][metric] + small["metrics"][metric] / 2)
    assert {name: time["launches"] for name, time in total["by_kernel"].items()} == {"triple": 65, "again": 32.5}
    assert large["by_kernel"]["triple"]["us"] == pytest.approx(large["metrics"]["estimated_latency_us"] * 2 / 3)

    model.slow("other.py")
    outcome = model.sim("-k", "step")
    assert statuses(outcome) == (1, "regressed")
    first, second, *_ = outcome["step"]["verdicts"][0]["causes"]
    assert (first.partition(":")[0], second.partition(" +")[0], "triple" in second) == (
        "other.py",
        "by kernel: again",
        False,
    )
    assert "estimated by kernel: again" in outcome.output


def test_a_total_fails_with_its_part(model):
    model.edit("other.py", "3.0", "4.0")
    assert "its part mine/layer[cols=2048] ended as failed" in model.sim("-k", "step")["step"]["message"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("layer[cols=2048]", "layer[cols=204]", "did you mean mine/layer[cols=2048]?"),
        (": 32", ": -1", "must be a positive number"),
        ('"step"', '"two words"', "must be an identifier"),
    ],
)
def test_a_wrong_total_is_named(model, old, new, message):
    model.edit("mine.py", old, new)
    outcome = model.trnlab("list")
    assert (outcome.status, message in outcome.output) == (2, True)
