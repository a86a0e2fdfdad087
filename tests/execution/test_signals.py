import os
import signal
from xml.etree import ElementTree

import psutil
import pytest

from tests.cli.project import is_running, wait_until
from trnlab.tracking import Store

STUCK = """
import subprocess

@trnlab.sweep()
def quick(rng):
    return doubling(rng)

@trnlab.sweep()
def stuck(rng):
    subprocess.Popen(["sleep", "600"])
    open("stuck", "w").close()
    sum(range(10**15))  # never lets go of the interpreter
"""


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_after_a_signal_no_worker_lives_and_finished_results_remain(project, number, status):
    project.suite(STUCK)
    arguments = ["simulate", "--suite", "mine.py", "--lnc", 1, "--jobs", 1, "--results", "results.jsonl"]
    arguments += ["--junit", "junit.xml"]
    with project.start(*arguments, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        try:
            wait_until(lambda: (project.folder / "stuck").exists() and project.results())
            family = psutil.Process(process.pid).children(recursive=True)
            assert "sleep" in [member.name() for member in family]
            os.kill(process.pid, number)
            output, _ = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == status
    assert "Traceback" not in output
    wait_until(lambda: not any(map(is_running, family)), seconds=10)
    line, *unfinished = project.results()
    if number == signal.SIGKILL:
        assert not (project.folder / "junit.xml").exists()
    else:
        assert [(each["case"], each["status"]) for each in unfinished] == [("mine/stuck", "error")]
        assert "interrupted" in ElementTree.parse(project.folder / "junit.xml").find(".//error").get("message")
    assert [result.case for result in Store().results(line["run_id"])] == ["mine/quick"]
    assert Store().history("sim") == []
