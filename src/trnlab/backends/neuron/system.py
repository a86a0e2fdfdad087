"""The SDK's system packages: the host's, and a runtime library that is unpacked beside the environments."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

from trnlab.backends.neuron.host import LIBRARY_FOLDER, find_tool
from trnlab.backends.neuron.matching import RUNTIME, dotted, numbers
from trnlab.backends.neuron.sdk import OWN_RUNTIME, environment_folder

PACKAGES = ("aws-neuronx-dkms", RUNTIME, "aws-neuronx-collectives", "aws-neuronx-tools")
APT_SOURCE = Path("/etc/apt/sources.list.d/neuron.list")
"""Where AWS's instructions and images name its repository."""
STAMP = "version.txt"
DOWNLOAD_LIMIT_S = 600


def installed() -> dict[str, str]:
    """From whichever package manager this host has. Where none knows the runtime, its library's name may tell."""
    queries = {
        "dpkg-query": ["--show", "--showformat=${Package} ${Version}\n"],
        "rpm": ["-q", "--qf", "%{NAME} %{VERSION}\n"],
    }
    library = max(Path(LIBRARY_FOLDER).glob("libnrt.so.*.*.*"), key=lambda file: numbers(file.name), default=None)
    versions = {RUNTIME: library.name.removeprefix("libnrt.so.")} if library else {}
    for manager, flags in queries.items():
        if tool := find_tool(manager):
            listing = subprocess.run([tool, *flags, *PACKAGES], capture_output=True, text=True, check=False)
            rows = (line.split() for line in listing.stdout.splitlines())
            versions |= {row[0]: row[1] for row in rows if len(row) == 2}
    return versions


def own_runtime(release: str) -> dict[str, str]:
    """The version that `provide_runtime` unpacked, if it did."""
    stamp = environment_folder(OWN_RUNTIME, release) / STAMP
    return {RUNTIME: stamp.read_text()} if stamp.exists() else {}


def provide_runtime(nrtpy: str, on_host: str, release: str) -> None:
    """Unpack the runtime library that nrtpy needs, if the host's is older. That needs no root and changes no package.

    If it cannot be had, the check of the versions says what to install.
    """
    folder, wanted = environment_folder(OWN_RUNTIME, release), numbers(nrtpy)
    with FileLock(folder.with_suffix(".lock")):
        if numbers(on_host) < wanted == numbers(own_runtime(release).get(RUNTIME, "")):
            return
        shutil.rmtree(folder, ignore_errors=True)
        if numbers(on_host) >= wanted or not APT_SOURCE.is_file():
            return
        print(f"Unpacking {RUNTIME} {dotted(wanted)} in {folder}, since the host has {on_host}", file=sys.stderr)
        try:
            with tempfile.TemporaryDirectory(prefix="trnlab-apt-") as scratch:
                package = _download(f"{RUNTIME}={dotted(wanted)}.*", Path(scratch))
                _run(["dpkg-deb", "--extract", str(package), str(folder)], Path(scratch))
                (folder / STAMP).write_text(package.name.split("_")[1])
        except (OSError, subprocess.SubprocessError) as error:
            shutil.rmtree(folder, ignore_errors=True)
            print(f"That failed: {str(getattr(error, 'stderr', '') or error).strip()[-500:]}", file=sys.stderr)


def _download(request: str, folder: Path) -> Path:
    """From AWS's repository alone, with package lists of its own."""
    (folder / "lists" / "partial").mkdir(parents=True)
    settings = {
        "Dir::Etc::SourceList": APT_SOURCE,
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": folder / "lists",
        "Dir::Cache": folder,
    }
    apt = ["apt-get", "-qq", *(f"--option={name}={value}" for name, value in settings.items())]
    _run([*apt, "update"], folder)
    _run([*apt, "download", request], folder)
    (package,) = folder.glob("*.deb")
    return package


def _run(command: list[str], folder: Path) -> None:
    subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=DOWNLOAD_LIMIT_S, check=True)
