import json
import os
import shlex
import socket
import subprocess
import sys
from xml.etree import ElementTree

from tests.cli.project import PASSING
from trnlab.tracking import Store

TROUBLE = """
@nki.jit
def raising(x):
    return x.shape[5]

@nki.jit
def spinning(x):
    while x.shape: pass

@nki.jit
def too_tall(x):
    return nl.ndarray((129, 4), dtype=x.dtype, buffer=nl.sbuf)

def hiding(x):
    try:
        too_tall(x)
    except Exception:
        return x * 2

KERNELS = {
    "raises": raising,
    "hangs": spinning,
    "exits": lambda x: os._exit(0),
    "crashes": lambda x: os.abort(),
    "quits": lambda x: exit(0),
    "hides": hiding,
    "cheats": lambda x: x * 2,
    "wrong": lambda x: scale(x, 3.0),
    "garbles": lambda x: exec("raise ValueError(chr(0xDCFF))"),
    "wanders": lambda x: os.chdir("/") or scale(x),
    "talks": lambda x: print("[red]hello") or scale(x, 2.0 * os.path.exists("mine.py")),
}

@trnlab.sweep(how=list(KERNELS))
def f(rng, how):
    return doubling(rng, kernel=KERNELS[how])

@trnlab.sweep()
def bad_oracle(rng):
    return doubling(rng, reference=lambda x: os.kill(os.getpid(), 9))

@trnlab.sweep()
def skips(rng):
    raise trnlab.Skip("not today")
"""


def test_a_passing_sweep_is_tracked_and_repeats_bit_for_bit(project, monkeypatch):
    project.suite()
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(project.folder / "step.md"))
    first = project.simulate("--junit", "out/junit.xml", "--jobs", 2, lnc=None)
    assert first.status == 0, first.output
    assert sorted((r["case"], r["lnc"]) for r in first.results) == [
        (f"mine/double[rows={rows}]", lnc) for rows in (256, 4) for lnc in (1, 2)
    ]
    result = next(r for r in first.results if r["params"] == {"rows": 256} and r["lnc"] == 1)
    expected = {"format": 1, "suite": "mine", "backend": "sim", "status": "passed", "message": "", "findings": []}
    assert result.items() >= (expected | {"run_id": Store().find(None)[0]}).items()
    assert result["metrics"].items() >= {"max_abs_err": 0, "launches": 1, "hbm_bytes": 2 * 256 * 512 * 4}.items()
    assert result["metrics"]["estimated_latency_us"] > result["metrics"]["roofline_us"] > 0
    assert result["metrics"]["peak_sbuf_bytes"] >= 512 * 4
    stored = Store().results(None, project.folder / "fetched")[0]
    assert json.loads(stored.artifacts["timeline.json"].read_text())
    assert stored.artifacts["timeline.png"].read_bytes().startswith(b"\x89PNG")
    assert len(ElementTree.parse("out/junit.xml").findall(".//testcase")) == 4
    assert (project.folder / "step.md").read_text()
    assert "4/4" in first.output
    assert "\x1b" not in first.output

    def digests(outcome):
        return {(r["case"], r["details"]["output_digest"]) for r in outcome.results}

    second = project.simulate("--baseline", result["run_id"])
    assert len(digests(first)) == 2, "both LNCs get the same inputs"
    assert digests(second) == digests(first)
    assert {verdict["outcome"] for r in second.results for verdict in r["verdicts"]} == {"unchanged"}
    assert digests(project.simulate("--seed", 1)).isdisjoint(digests(first))


def test_each_kind_of_trouble_costs_one_case(project, monkeypatch):
    project.suite(TROUBLE + PASSING)
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    outcome = project.simulate("--timeout", 6, "--seed", 7)
    results = {result["params"].get("how"): result for result in outcome.results}
    assert (outcome.status, len(outcome.results)) == (1, 15)
    for how, status, message in [
        ("raises", "error", project.site("mine.py", "x.shape[5]")),
        ("hangs", "error", project.site("mine.py", "while x.shape") + ": timed out after 6 s in the simulation"),
        ("exits", "error", project.site("mine.py", "os._exit") + ": the worker process died with exit code 0"),
        ("garbles", "error", r"ValueError: \udcff"),
        ("crashes", "error", project.site("mine.py", "os.abort()")),
        ("quits", "error", "SystemExit"),
        ("hides", "failed", project.site("mine.py", "(129, 4)")),
        ("cheats", "failed", "no kernel was launched"),
        ("wrong", "failed", "wrong in 32 of 32 elements"),
        ("talks", "passed", ""),
    ]:
        assert results[how]["status"] == status, results[how]
        assert message in results[how]["message"]
        assert message in outcome.output
    assert (outcome["skips"]["status"], outcome["skips"]["message"]) == ("skipped", "not today")
    assert outcome["bad_oracle"]["message"].partition("\n")[0].endswith("in the reference")
    assert "1 skipped" in outcome.output
    assert "| [red]hello" in outcome.output
    line = project.site("mine.py", "(129, 4)").partition(":")[2]
    assert f"::error file=mine.py,line={line},title=tile-limit::" in outcome.output

    problem, _, command = results["wrong"]["message"].partition("\nrepeat: trnlab ")
    (repeated,) = project.trnlab(*shlex.split(command), "--results", "results.jsonl").results
    assert repeated["message"].startswith(problem)


def test_the_example_that_kills_a_property_sweep_is_named(project):
    project.suite(
        """
        from hypothesis import strategies as st

        @trnlab.sweep(rows=st.just(77))
        def f(rng, rows):
            return doubling(rng, kernel=lambda x: os._exit(9))
        """
    )
    assert f"with rows=77: {project.site('mine.py', 'os._exit')}: " in project.simulate("--no-track").output


def test_an_error_that_grows_inside_its_tolerance_regresses_every_time(project):
    project.suite("@trnlab.sweep()\ndef f(rng): return doubling(rng, kernel=lambda x: scale(x, 2.00001), atol=0.1)")
    assert project.simulate().status == 0
    project.edit("mine.py", "2.00001", "2.01000")
    for store in ([], ["--tracking-uri", "sqlite:///mlruns/mlflow.db"]):
        outcome = project.simulate(*store)
        assert outcome["f"]["message"].endswith(" ".join(["--lnc", "1", *store]))
        assert (outcome.status, outcome["f"]["status"]) == (1, "regressed")
        assert "trnlab accept" in outcome.output


def test_a_git_baseline_is_run_when_the_store_is_empty(project, monkeypatch):
    project.suite()
    project.git("init", "-b", "main")
    project.git("add", "mine.py", "kernels.py")
    project.git("commit", "-m", "Start")
    project.edit("kernels.py", "WIDTH = 512", "WIDTH = 16")
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(project.folder))
    outcome = project.simulate("--baseline", "main", "-k", "rows=256")
    assert (outcome.status, outcome["double"]["status"]) == (1, "regressed"), outcome.output
    assert project.site("kernels.py", "dma_copy(dst=tile") in outcome["double"]["message"]
    assert "::error file=kernels.py," in outcome.output
    assert [series.case for series in Store().history("sim")[0].points] == ["mine/double[rows=256]"]


def test_warnings_do_not_fail_and_can_be_ignored(project):
    case = "doubling(rng, reference=None, check=lambda y, x: y.max() == 2 * x.max(), budget_us=0.001)"
    project.suite(f"@trnlab.sweep()\ndef f(rng): return {case}")
    outcome = project.simulate("--no-track")
    assert outcome.status == 0
    assert [finding["kind"] for finding in outcome["f"]["findings"]] == ["over-budget", "weak-gate"]
    assert "[weak-gate]" in outcome.output
    low, high = (outcome["f"]["metrics"][f"estimated_latency_{end}_us"] for end in ("low", "high"))
    assert f"Its range, {low:.1f} to {high:.1f} µs, is all over it" in outcome["f"]["findings"][0]["message"]
    project.write("pyproject.toml", "[tool.trnlab]\nsuites = ['mine.py']\nignore-warnings = ['weak-gate']")
    assert [finding["kind"] for finding in project.simulate("--no-track", suite=None)["f"]["findings"]] == [
        "over-budget"
    ]


def test_a_sweep_of_nothing_but_skips_is_no_pass(project):
    project.write("mine.py", "raise ModuleNotFoundError(name='torch')")
    outcome = project.simulate()
    assert (outcome.status, outcome["*"]["status"]) == (3, "skipped")
    assert "pip install 'trnlab[torch]'" in outcome.output


def test_an_ungated_sweep_is_no_pass(project):
    project.suite()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        outcome = project.simulate("--tracking-uri", f"http://me:hunter22@127.0.0.1:{closed.getsockname()[1]}")
    assert outcome.status == 3
    assert ["NOT GATED" in result["message"] for result in outcome.results] == [True, True]
    assert "trnlab sync" in outcome.output
    assert "PASSED" not in outcome.output
    assert "hunter22" not in outcome.output


def test_debug_gives_a_breakpoint_the_terminal(project):
    project.suite()
    project.edit(
        "kernels.py", "            nisa.tensor_scalar", "            breakpoint()\n            nisa.tensor_scalar"
    )
    arguments = ["simulate", "--suite", "mine.py", "-k", "rows=4", "--lnc", "1", "--debug", "--no-track"]
    process = project.start(*arguments, stdin=subprocess.PIPE, env=os.environ | {"PYTHONBREAKPOINT": ""})
    output, _ = process.communicate("p 'shape', tile.shape\ncontinue\n")
    assert "('shape', (4, 512))" in output
    assert process.returncode == 0, output


def test_the_vendor_simulator_needs_the_real_package(project, monkeypatch):
    project.write("mine.py", VENDOR_SUITE)
    project.write("site/nki/__init__.py", VENDOR_NKI)
    metadata = project.write("site/nki-0.dist-info/METADATA", "Name: nki\nVersion: 0.0.1\n")
    monkeypatch.setattr(sys, "path", [str(project.folder / "site"), *sys.path])
    refused = project.simulate("--simulator", "vendor")
    assert (refused.status, "placeholder" in refused.output) == (3, True)
    metadata.write_text("Name: nki\nVersion: 0.6.0\n")
    outcome = project.simulate("--simulator", "vendor", "--no-track", lnc=2)
    assert (outcome.status, outcome["f"]["backend"], outcome["f"]["toolchain"]) == (0, "vendor-sim", {"nki": "0.6.0"})
    assert "estimated_latency_us" not in outcome["f"]["metrics"]


VENDOR_NKI = """
class jit:
    def __init__(self, function, lnc=None):
        self.function, self.lnc = function, lnc

    def __call__(self, x):
        raise RuntimeError('needs a device')

    def __getitem__(self, lnc):
        return jit(self.function, lnc)

def simulate(kernel):
    return lambda x: kernel.function(x) * kernel.lnc
"""
VENDOR_SUITE = """
import nki, trnlab

@trnlab.sweep()
def f(rng):
    return trnlab.Case(kernel=nki.jit(lambda x: x), args=(rng.random(4),), reference=lambda x: x * 2)
"""
