"""The NKI releases that the simulator knows.

Source: the release notes of AWS's Neuron manual.
"""

from __future__ import annotations

import re
import reprlib
from collections.abc import Collection
from typing import NamedTuple


class Release(NamedTuple):
    """Earlier releases compare as less than later ones. Patch levels are not told apart."""

    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


class Choice(NamedTuple):
    """The release that a command runs its kernels under."""

    release: Release | None = None
    is_binding: bool = False
    """Whether it was given as an option, and so holds even where the user's code calls `install(nki=...)`."""

    @classmethod
    def of(cls, option: ReleaseName | None = None, default: ReleaseName | None = None) -> Choice:
        name = default if option is None else option
        return cls(None if name is None else find_release(name), option is not None)


NO_CHOICE = Choice()
ReleaseName = Release | str | float
NEURON_VERSIONS = {
    Release(0, 3): "2.29",
    Release(0, 4): "2.30",
    Release(0, 5): "2.31",
    Release(0, 6): "2.32",
    Release(0, 7): "2.33",
    Release(0, 8): "2.34",
}
"""The Neuron SDK that shipped each release."""
RELEASES = tuple(NEURON_VERSIONS)
PINNED = Release(0, 7)
"""The one that the device's requirements install."""
_VERSION = re.compile(
    r"(?:nki[ =-]*)?v?([0-9]{1,3}\.[0-9]{1,3})(?:\.[0-9x*]+)*(?:\.?(?:a|b|rc|dev|post)[0-9]*)*(?:\+[\w.]+)?"
)


def find_release(name: ReleaseName) -> Release:
    """The release for 0.7, "0.7", "0.7.0" or a whole `nki.__version__`."""
    match = _VERSION.fullmatch(str(name).strip().lower())
    series = match[1] if match else None
    for release in RELEASES:
        if series == str(release):
            return release
    shipped = [f" (Neuron {series} has NKI {each})" for each, neuron in NEURON_VERSIONS.items() if series == neuron]
    known = ", ".join(map(str, RELEASES))
    raise ValueError(f"unknown NKI release {reprlib.repr(name)}{''.join(shipped)}; choose from {known}")


def between(first: ReleaseName | None = None, last: ReleaseName | None = None) -> tuple[Release, ...]:
    """The releases from `first` to `last`, both included. An end that is left out is open."""
    low, high = find_release(first or RELEASES[0]), find_release(last or RELEASES[-1])
    return tuple(release for release in RELEASES if low <= release <= high)


def describe_releases(releases: Collection[Release]) -> str:
    """Consecutive releases in words, such as "0.3 to 0.6", "0.7 and 0.8" or "0.8"."""
    first, last = min(releases), max(releases)
    return str(first) if first == last else f"{first} {'and' if len(releases) == 2 else 'to'} {last}"
