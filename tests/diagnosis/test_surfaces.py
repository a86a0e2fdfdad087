"""A diagnosis reaches every report, and the failure survives whatever becomes of it."""

import numpy as np

import trnlab
from tests.backends.simulating import run  # noqa: F401
from tests.diagnosis.planted import double, failed, normal
from trnlab.execution import failures

SUITE = """
from hypothesis import strategies as st

calls = []


def wrong(rng, again=lambda: None, rows=128):
    def run(x):
        print("running")
        if calls.count(again):
            again()
        calls.append(again)
        return scale(x)

    return trnlab.Case(kernel=run, args=(rng.standard_normal((rows, 512), np.float32),), reference=lambda x: 3 * x)


@trnlab.sweep()
def plain(rng):
    return wrong(rng)


@trnlab.sweep(rows=st.integers(1, 3))
def drawn(rng, rows):
    return wrong(rng, rows=128 * rows)


@trnlab.sweep()
def dies(rng):
    return wrong(rng, lambda: os._exit(3))


@trnlab.sweep()
def raises(rng):
    return wrong(rng, lambda: 1 / 0)
"""


def test_every_surface_names_the_store(project, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "r.md")
    project.suite(SUITE)
    outcome = project.simulate("--junit", "r.xml")
    project.trnlab("report", "--html", "r.html")
    (found,) = outcome["plain"]["diagnoses"]
    site = project.site("kernels.py", "dst=out[")
    reports = [(project.folder / f"r.{kind}").read_text() for kind in ("html", "xml", "md")]
    assert all(site in text for text in reports)
    assert f"was stored by dma_copy at {site}" in outcome.output
    assert f"::error file=kernels.py,line={site.partition(':')[2]},title=wrong-output::" in outcome.output
    assert outcome.output.partition("mine/plain")[2].partition("FAILED")[0].count("running") == 1
    assert outcome["drawn"]["message"].startswith("with rows=1: output is wrong")
    assert outcome["drawn"]["diagnoses"][0]["store"]["stack"] == found["store"]["stack"]
    for name, why in [("dies", "exit code 3"), ("raises", "ZeroDivisionError")]:
        first, second, _ = outcome[name]["message"].split("\n")
        assert (outcome[name]["status"], first[:15], why in second) == ("failed", "output is wrong", True)


def test_a_case_that_does_not_repeat_names_no_line(tmp_path):
    rng = np.random.default_rng(0)
    result = failed(tmp_path, kernel=lambda x: double(x * rng.random()), args=(normal(8, 64),), reference=lambda x: x)
    assert (result.diagnoses, "a second run gave another output" in result.message) == ([], True)


def test_no_time_is_left(tmp_path):
    result = failed(tmp_path, limit_s=0, kernel=double, args=(normal(8, 64),), reference=lambda x: x)
    assert (result.diagnoses, "--timeout" in result.message) == ([], True)


def test_a_case_that_passes_runs_once(run):  # noqa: F811
    calls = []
    case = trnlab.Case(kernel=lambda x: calls.append(x) or double(x), args=(normal(8, 64),), reference=lambda x: 2 * x)
    assert (failures.diagnose(run(lambda: case)).status, len(calls)) == ("passed", 1)
