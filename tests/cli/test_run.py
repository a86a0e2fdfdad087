SCRIPT = """
import sys

import nki
import nki.language as nl
import numpy as np
from kernels import scale

@nki.jit
def peek(x):
    print(nl.load(x))
    return nl.ndarray((129, 4), dtype=x.dtype, buffer=nl.sbuf)

if __name__ == "__main__":
    print("sum", nki.simulate(scale)(np.ones((4, 8), np.float32)).sum(), sys.argv[1:])
    if "--peek" in sys.argv:
        peek(np.full((1, 2), 7.25, np.float32))
"""


def run(project, *arguments):
    with project.start("run", *arguments) as process:
        return process.communicate()[0], process.returncode


def test_a_script_runs_with_its_own_arguments_and_each_launch_is_estimated(project):
    project.write("script.py", SCRIPT)
    output, status = run(project, "--lnc", 2, "script.py", "--lnc", "x")
    assert status == 0, output
    assert "launch 1: scale on trn2 at LNC 2: estimated " in output
    assert "sum 64.0 ['--lnc', 'x']" in output


def test_an_unknown_chip_in_the_environment_is_named(project, monkeypatch):
    monkeypatch.setenv("NEURON_PLATFORM_TARGET_OVERRIDE", "trn9")
    outcome = project.trnlab("run", "--lnc", 1, project.write("script.py", SCRIPT))
    assert (outcome.status, "unknown target 'trn9'" in outcome.output) == (2, True)


def test_an_error_finding_ends_the_script_and_tiles_print_their_values(project):
    project.write("script.py", SCRIPT)
    output, status = run(project, "script.py", "--peek")
    assert status == 1
    assert "7.25" in output
    assert project.site("script.py", "(129, 4)") + ": error [tile-limit]" in output
    assert "Traceback" not in output
