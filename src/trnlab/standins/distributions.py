"""The stand-ins' versions for `importlib.metadata`, by which scripts and tests decide whether they can run."""

from __future__ import annotations

import importlib.metadata
import re
import sys
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from trnlab.sim import nki

VERSIONS = {"torch_neuronx": "2.13.0+trnlab", "torch_xla": "2.9.0+trnlab"}


def find(name: str | None) -> Iterator[importlib.metadata.Distribution]:
    """Only by name, so that no list of installed packages, such as a sweep's, has them.

    Libraries that find torch_xla's version go on to parts that are not offered, so it waits for the script's import.
    """
    package = re.sub(r"[-_.]+", "_", name or "").lower()
    if (package == "nki" or package in VERSIONS) and (package != "torch_xla" or package in sys.modules):
        yield _Distribution(package)


class _Distribution(importlib.metadata.Distribution):
    def __init__(self, package: str) -> None:
        self._package = package

    def read_text(self, filename: str) -> str | None:
        name, version = self._package.replace("_", "-"), VERSIONS.get(self._package) or nki.__version__
        return f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n" if filename == "METADATA" else None

    def locate_file(self, path: str | PathLike[str]) -> Path:
        return Path(__file__).parent / path
