import shlex
import shutil
import subprocess
import sys

import pytest

from tests.cli.project import PASSING

WRONG = "@trnlab.sweep()\ndef wrong(rng): return doubling(rng, kernel=lambda x: scale(x, 3.0))\n"
PROGRAM = """
import sys, trnlab
outcome = trnlab.simulate("mine.py", lnc=1, no_track=True)
assert (outcome.exit_status, outcome.run_id) == (0, "")
assert [result.verdicts for result in outcome.results] == [[], []]
assert not {"mlflow", "sqlalchemy", "trnlab.tracking"} & sys.modules.keys()
"""


def test_it_needs_no_store_and_claims_no_comparison(project):
    shutil.rmtree(project.folder / "mlruns")
    project.suite(PASSING + "import sys\nassert 'mlflow' not in sys.modules")
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[-2:] == [
        "2 passed; 0 compared, 2 not compared (2 because of --no-track)",
        "PASSED the checks, but not compared with a baseline (--no-track)",
    ]
    assert not (project.folder / "mlruns").exists()


def test_a_failure_is_reported_as_in_a_tracked_sweep(project):
    project.suite(PASSING + WRONG)
    outcome = project.simulate("--no-track", "--junit", "junit.xml")
    assert (outcome.status, outcome["wrong"]["status"]) == (1, "failed")
    assert "--no-track" in shlex.split(outcome["wrong"]["repeat"])
    assert (project.folder / "junit.xml").read_text().count("<failure") == 1


def test_nothing_but_skips_is_no_pass(project):
    project.suite("@trnlab.sweep()\ndef f(rng): raise trnlab.Skip('not today')")
    assert project.simulate("--no-track").status == 3


@pytest.mark.parametrize("option", [["--baseline", "main"], ["--trim-store"]])
def test_what_needs_the_store_is_refused(project, option):
    outcome = project.simulate("--no-track", *option)
    assert (outcome.status, f"{option[0]} needs the store" in outcome.output) == (2, True)
