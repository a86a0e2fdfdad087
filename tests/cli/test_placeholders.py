"""However a placeholder reaches a launch, its case never counts as checked."""

from tests.pytest_plugin.test_plugin import pytest_in

SUITE = """
W = trnlab.placeholder((4, 8), "float32")

@trnlab.sweep(how=["argument", "closure", "real"])
def f(rng, how):
    changes = {"argument": {"args": (W,)}, "closure": {"kernel": lambda x: scale(W)}, "real": {}}[how]
    return doubling(rng, **changes)

trnlab.total("both", {"f[how=real]": 1, "f[how=argument]": 1})
"""


def test_a_sweep_says_what_was_not_checked(project):
    project.suite(SUITE)
    outcome = project.simulate("--no-track")
    checked = {result["params"].get("how"): (result["status"], result["checked"]) for result in outcome.results}
    assert checked == {how: ("passed", how == "real") for how in ("argument", "closure", "real", None)}
    assert outcome.output.splitlines()[-1] == "NOT CHECKED: some outputs were not computed"


def test_a_backend_that_measures_skips_it(project):
    project.suite(SUITE)
    arguments = ["--suite", "mine.py", "-k", "argument", "--results", "results.jsonl"]
    outcome = project.trnlab("device", "--backend", "torch", "--torch-device", "cpu", *arguments)
    assert (outcome.status, outcome["f"]["status"]) == (3, "skipped")
    assert "can only be estimated" in outcome["f"]["message"]


def test_pytest_does_not_pass_it(project):
    project.suite(SUITE, "test_mine.py")
    assert "1 passed, 2 skipped" in pytest_in(project, "--trnlab", "--trnlab-lnc=1")
