"""The gate as a user meets it: the real command, a real kernel and a real repository."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.cli.project import PASSING
from tests.tracking.stores import new_store
from tests.vcs.repositories import Repository

KERNEL = """\
import nki
import nki.isa as nisa
import nki.language as nl

WIDTH = {width}


@nki.jit
def double(x):
    out = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
    tile = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.sbuf)
    for start in range(0, x.shape[1], WIDTH):
        nisa.dma_copy(dst=tile[:, start : start + WIDTH], src=x[:, start : start + WIDTH])
    nisa.tensor_scalar(dst=tile, data=tile, op0=nl.multiply, operand0=2.0)
    nisa.dma_copy(dst=out, src=tile)
    return out
"""
SUITE = """\
import trnlab
from mine.kernel import double


@trnlab.sweep(columns=[2048])
def doubled(rng, columns):
    x = rng.standard_normal((128, columns)).astype("float32")
    return trnlab.Case(kernel=double, args=(x,), reference=lambda x: x * 2)
"""
PROJECT = {
    "pyproject.toml": '[tool.trnlab]\nsuites = ["suite.py"]\n',
    "suite.py": SUITE,
    "src/mine/__init__.py": "",
    ".gitignore": "__pycache__\n",
}
CASE = "suite/doubled[columns=2048]"


def kernel(width, heading=""):
    return {"src/mine/kernel.py": heading + KERNEL.format(width=width)}


def shell(repo, script, **variables):
    variables |= {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    variables |= {"PYTHONPATH": str(repo.root / "src"), "PYTHONDONTWRITEBYTECODE": "1", "GITHUB_STEP_SUMMARY": ""}
    return subprocess.run(
        ["sh", "-c", script], cwd=repo.root, env=os.environ | variables, capture_output=True, text=True
    )


def test_a_ci_runner_with_an_empty_store_blames_the_line_and_an_acceptance_survives_the_squash(tmp_path):
    origin = Repository.create(tmp_path / "origin")
    origin.commit(PROJECT | kernel(2048))
    origin.git("switch", "--create", "feature")
    origin.commit(kernel(16, heading="# This moves every line.\n"))
    origin.git("switch", "main")
    clone = origin.clone(tmp_path / "clone", "--depth=1", "--branch=feature")
    store = new_store(tmp_path / "store")

    def simulate(repo, baseline):
        script = f"trnlab simulate --lnc 1 --baseline {baseline} --results ../results.jsonl"
        done = shell(repo, script, MLFLOW_TRACKING_URI=store)
        assert done.returncode in (0, 1), done.stderr
        return done.returncode, json.loads((tmp_path / "results.jsonl").read_text("utf-8"))

    status, result = simulate(clone, "origin/main")
    assert (status, result["status"]) == (1, "regressed")
    assert "kernel.py:14 dma_copy: 1 -> 128 transfers" in result["message"]

    accepted = shell(clone, f"trnlab accept {result['run_id']} --reason 'For the test'", MLFLOW_TRACKING_URI=store)
    assert accepted.returncode == 0, accepted.stderr
    origin.git("merge", "--squash", "feature")
    origin.commit()
    status, result = simulate(origin, "HEAD~1")
    assert (status, result["verdicts"][0]["outcome"]) == (0, "accepted")


def test_against_a_commit_a_moved_suite_is_gated_and_what_is_gone_is_listed(project, monkeypatch):
    def commit(*suites):
        project.write("pyproject.toml", f"[tool.trnlab]\nsuites = {list(suites)}")
        project.git("add", "*.py", "pyproject.toml")
        project.git("commit", "--message", "Change")

    project.git("init")
    project.suite()
    project.suite(name="dropped.py")
    commit("mine.py", "dropped.py")
    project.git("rm", "mine.py")
    project.suite(PASSING.replace("[4, 256]", "[256]"), name="moved/mine.py")
    project.edit("kernels.py", "WIDTH = 512", "WIDTH = 16")
    commit("moved/mine.py")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")

    assert project.simulate("--baseline", "HEAD~1", suite=None)["double"]["status"] == "regressed"
    gone = Path("summary.md").read_text("utf-8").partition("Vanished since the baseline")[2]
    assert re.findall("`(.*)`", gone) == ["dropped/double[rows=256]", "dropped/double[rows=4]", "mine/double[rows=4]"]


def bisect(repo, good):
    """What the manual's lines print."""
    manual = (Path(__file__).parents[2] / "docs/gates.md").read_text("utf-8")
    (script,) = (block for block in re.findall(r"```sh\n(.*?)```", manual, re.DOTALL) if "git bisect run" in block)
    done = shell(repo, f"CASE='{CASE}' GOOD={good}\n{script}", TMPDIR=str(repo.root.parent))
    return done.stdout + done.stderr


def test_the_documented_bisect_finds_the_commit(tmp_path):
    repo = Repository.create(tmp_path / "repo")
    good = repo.commit(PROJECT | kernel(2048))
    repo.commit(kernel(2048, heading="# Only a comment.\n"))
    culprit = repo.commit(kernel(16))
    repo.commit()
    assert f"{culprit} is the first bad commit" in bisect(repo, good)


def test_the_documented_bisect_skips_a_commit_whose_suite_does_not_import(tmp_path):
    repo = Repository.create(tmp_path / "repo")
    good = repo.commit(PROJECT | kernel(2048))
    repo.commit({"suite.py": "does not import"})
    repo.commit({"suite.py": SUITE} | kernel(16))
    assert "only 'skip'ped commits left" in bisect(repo, good)
