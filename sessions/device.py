"""The session that runs on the accelerator."""

import argparse
import subprocess
import sys
from pathlib import Path

import nox

from sessions.common import EXIT_STATUS, PINNED, ROOT, install_lab, run_lab

CPU_INDEX = "https://download.pytorch.org/whl/cpu"


@nox.session(default=False)
def device(session: nox.Session) -> None:
    """Check accuracy and measure latency on the accelerator, tracked and gated."""
    # Straight from the source tree, so that a machine with no device is told so before anything is installed.
    check = [sys.executable, "-B", "-m", "trnlab.backends.neuron.host", *session.posargs]
    if status := subprocess.run(check, cwd=ROOT / "src", check=False).returncode:
        session.error(f"trnlab device ended with exit status {status}: {EXIT_STATUS.get(status, 'stopped')}")
    choose_torch(session)
    install_lab(session)
    run_lab(session, "device", "--install-sdk", *session.posargs)


def choose_torch(session: nox.Session) -> None:
    """PyPI's torch brings gigabytes of CUDA, which only `--torch-device cuda` uses."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--torch-device")
    if parser.parse_known_args(session.posargs)[0].torch_device != "cuda":
        session.install(*PINNED, "--no-deps", "--extra-index-url", CPU_INDEX, "torch")
    elif any(Path(session.bin).parent.glob("lib/*/site-packages/torch-*+cpu.dist-info")):
        session.run("python", "-m", "pip", "uninstall", "--yes", "torch", silent=True)
