"""Building the SDK's environments from the pinned requirements."""

from __future__ import annotations

import re
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from trnlab.backends import venvs
from trnlab.backends.neuron.matching import dotted, numbers
from trnlab.backends.neuron.sdk import NEEDS, environment_folder
from trnlab.cases.errors import UnfitEnvironmentError

REQUIREMENTS = Path(__file__).parent / "requirements"
# The versions that every package of SDK 2.33 has wheels for, the best attested first.
PYTHONS = ("python3.12", "python3.13", "python3.14")


def install(name: str, release: str = "pinned", runtime: str = "") -> None:
    """Build one environment, unless it already holds the pins. The release `latest` reads each pin as a floor.

    Where the host's `runtime` library is newer than the pin of nrtpy, its version takes that pin's place.
    """
    requirements = re.sub(
        r"(?<=^nrtpy==).*",
        lambda pin: dotted(max(numbers(pin[0]), numbers(runtime))),
        (REQUIREMENTS / f"{name}.txt").read_text(),
        flags=re.MULTILINE,
    )
    folder = environment_folder(name, release)
    folder.parent.mkdir(parents=True, exist_ok=True)
    stamp = folder / "installed.txt"
    with FileLock(folder.with_suffix(".lock")):
        if release == "latest":
            requirements = requirements.replace("==", ">=").replace(".*\n", "\n")
        elif stamp.exists() and stamp.read_text() == requirements and (folder / "bin" / "python").exists():
            return
        print(f"Building the SDK's {name} environment in {folder}", file=sys.stderr)
        wanted = folder / "requirements.txt"
        try:
            venvs.create(folder, _find_python())
            wanted.write_text(requirements)
            venvs.pip_install(folder, "--requirement", wanted)
        except subprocess.CalledProcessError as error:
            raise _failure(name, error.output) from None
        wanted.rename(stamp)


def _find_python() -> str:
    found = [shutil.which(name) for name in PYTHONS]
    if f"python3.{sys.version_info.minor}" in PYTHONS:
        found.append(sys.executable)
    if python := next(filter(None, found), None):
        return python
    raise UnfitEnvironmentError(
        f"No Neuron SDK: its environments need one of {', '.join(PYTHONS)} on PATH. "
        "Install one, with `apt install python3.12-venv` or `uv python install 3.12`."
    )


def _failure(name: str, output: str) -> UnfitEnvironmentError:
    said = "\n".join(output.strip().splitlines()[-8:])
    return UnfitEnvironmentError(
        f"No Neuron SDK: its {name} environment could not be built. It needs Python's venv module, "
        f"and access to pip.repos.neuron.amazonaws.com.\n{said}"
    )


if __name__ == "__main__":
    for environment in NEEDS:
        install(environment)
