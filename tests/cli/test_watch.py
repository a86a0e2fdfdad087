import re
import signal

import pytest

SUITE = """
from other import negate

@trnlab.sweep(rows=[4])
def double(rng, rows):
    return doubling(rng, rows, 512)

@trnlab.sweep()
def minus(rng):
    return doubling(rng, kernel=negate, reference=lambda x: float(open("sign.txt").read()) * x)
"""
OTHER = """
import nki
import nki.language as nl

@nki.jit
def negate(x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    nl.store(out, nl.multiply(nl.load(x), -1.0))
    return out
"""


def test_a_session_of_edits(project):
    def after(name, old, new):
        """Save as editors do, by renaming a new file, and return what is printed until the next wait."""
        if name:
            text = (project.folder / name).read_text()
            assert old in text
            project.write(".swap", text.replace(old, new)).replace(project.folder / name)
        lines = []
        while not (line := process.stdout.readline()).startswith("Watching"):
            assert line, "".join(lines)
            lines.append(line)
        return "".join(lines)

    project.suite(
        SUITE.replace("doubling(rng, kernel=negate,", "trnlab.Case(kernel=negate, args=(np.ones((4, 4), 'f'),),")
    )
    project.write("other.py", OTHER.replace("(x):", "(x:"))
    project.write("sign.txt", "-1")
    arguments = ["simulate", "--watch", "--suite", "mine.py", "--lnc", 1, "--jobs", 1, "--results", "results.jsonl"]
    with project.start(*arguments) as process:
        try:
            assert "SyntaxError" in after(None, "", "")
            assert "2 passed; 0 compared" in after("other.py", "(x:", "(x):")

            slower = after("kernels.py", "WIDTH = 512", "WIDTH = 8")
            assert ("1 of 2 affected" in slower, "mine/minus" in slower) == (True, False)
            assert "mine/double[rows=4] at LNC 1: estimate" in slower
            assert re.search(r"kernels.py:\d+ \w+: 1 -> 64 ", slower), slower

            assert "mine/minus at LNC 1: passed -> failed" in after("sign.txt", "-1", "+1")
            idle = after("kernels.py", "import nki\n", "# a comment\nimport nki\n")
            assert "0 of 2 affected" in idle
            assert "still failing: mine/minus" in idle
            assert "FAILED" in idle
            assert [result["status"] for result in project.results()] == ["passed", "failed"]

            assert "2 of 2 affected" in after("mine.py", "from other", "trnlab.sim.install(nki='0.7')\nfrom other")
        finally:
            process.send_signal(signal.SIGTERM)
        assert "Stopped by" in process.communicate()[0]


@pytest.mark.parametrize("option", [["--baseline", "main"], ["--debug"], ["--ray", "auto"]])
def test_what_cannot_be_watched_is_refused(project, option):
    outcome = project.simulate("--watch", *option)
    assert (outcome.status, "cannot be combined" in outcome.output) == (2, True)
