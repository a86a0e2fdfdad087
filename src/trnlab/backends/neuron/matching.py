"""Whether the installed parts of the SDK belong together. The versions are those of AWS's release notes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from trnlab.trace.releases import NEURON_VERSIONS, Release

RUNTIME = "aws-neuronx-runtime-lib"
Numbers = tuple[int, ...]


class Series(NamedTuple):
    """The first two numbers of the packages that shipped with one release of NKI."""

    compiler: Numbers
    runtime: Numbers


SERIES = {
    Release(0, 3): Series((2, 24), (2, 31)),
    Release(0, 4): Series((2, 25), (2, 32)),
    Release(0, 5): Series((2, 26), (2, 33)),
    Release(0, 6): Series((2, 27), (2, 34)),
    Release(0, 7): Series((2, 28), (2, 35)),
    Release(0, 8): Series((2, 29), (2, 36)),
}
HANGING_RUNTIME = (2, 35, 30)


def numbers(version: str, count: int = 3) -> Numbers:
    """The first numbers of a wheel's version or a system package's, such as `2.35.33.0-d2725ccb8`."""
    return tuple(map(int, re.findall(r"\d+", version.rpartition(":")[2])[:count]))


def dotted(version: Numbers) -> str:
    return ".".join(map(str, version))


def release_of(nki: str) -> Release:
    return Release(*numbers(nki, 2))


def compiler_mismatch(versions: Mapping[str, str]) -> str:
    """Versions that are newer than this table are given the benefit of the doubt."""
    series, compiler = SERIES.get(release_of(versions["nki"])), numbers(versions["neuronx-cc"], 2)
    if series is None or compiler == series.compiler or compiler > max(SERIES.values()).compiler:
        return ""
    return f"nki {versions['nki']} belongs with neuronx-cc {dotted(series.compiler)}, not {versions['neuronx-cc']}"


def runtime_mismatch(nrtpy: str, runtime: str) -> str:
    if numbers(nrtpy) == numbers(runtime):
        return ""
    remedy = "Run `trnlab doctor --install-sdk`, which builds a matching nrtpy."
    if numbers(nrtpy) > numbers(runtime):
        remedy = (
            f"Upgrade it, with `sudo apt-get update && sudo apt-get install '{RUNTIME}={dotted(numbers(nrtpy))}.*'` "
            "or the same with dnf."
        )
    return f"nrtpy {nrtpy} needs the runtime library of its own version, but {RUNTIME} is {runtime}. {remedy}"


def cautions(nki: str, runtime: str | None) -> Iterator[str]:
    """What may go wrong, but is no reason to refuse a sweep."""
    if runtime is None:
        yield f"The version of {RUNTIME} is not known, so it was not checked against the SDK's Python packages."
        return
    if numbers(runtime) == HANGING_RUNTIME:
        yield f"{RUNTIME} {runtime} (SDK 2.33.0) can hang on transposing DMAs. SDK 2.33.1 fixes that."
    release = release_of(nki)
    if release in SERIES and numbers(runtime, 2) < SERIES[release].runtime:
        yield (
            f"nki {nki} is from SDK {NEURON_VERSIONS[release]}, which is newer than {RUNTIME} {runtime}: "
            "the runtime may refuse some of its NEFFs."
        )
