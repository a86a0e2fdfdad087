"""The stand-ins change torch for good, so the tests in `inside` run in one process of their own."""

import subprocess
import sys
from pathlib import Path

INSIDE = Path(__file__).parent / "inside"


def test_pytorch_and_jax_call_kernels_under_the_plugin():
    files = sorted(path.name for path in INSIDE.glob("*.py") if path.name != "kernels.py")
    plugin = ["-p", "trnlab.pytest_plugin", "--disable-plugin-autoload", "--trnlab"]
    alone = ["-c", "/dev/null", "--rootdir", ".", "--noconftest", "-p", "no:cacheprovider"]
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", *plugin, *alone, *files]
    done = subprocess.run(command, cwd=INSIDE, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("this run is simulated") == 1
    assert "skipped" not in done.stdout
    assert "launched no kernel" not in done.stdout
