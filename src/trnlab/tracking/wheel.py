"""The trnlab that is running, as a wheel, so that a sweep can be run again after it has been upgraded."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Set
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo, is_zipfile

from wheel.wheelfile import WheelFile

from trnlab.cases.reads import LAB
from trnlab.privacy.policy import Policy

PACKAGES = ("trnlab", "trnlab_kernels")
_DESCRIPTION = b"Wheel-Version: 1.0\nGenerator: trnlab\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def pack(folder: Path, imported: Set[str]) -> tuple[Path, set[str]]:
    """The wheel that was installed, or else one of the running packages, and the modules that were left out of it.

    If trnlab comes from its own checkout, the rule for the user's files holds for that checkout's. `imported` are
    the modules that workers imported.
    """
    folder.mkdir(parents=True, exist_ok=True)
    built = Path(os.environ.get("TRNLAB_WHEEL", ""))
    name, members = (built.name, _members_of(built)) if built.is_file() else _running()
    withheld = _withheld(members.keys(), imported)
    if built.is_file() and not withheld:
        return Path(shutil.copy(built, folder / name)), withheld
    wheel = WheelFile(folder / name, "w")
    try:
        for member, content in members.items():
            if member not in withheld and member != wheel.record_path:
                entry = ZipInfo(member)
                entry.external_attr = 0o100644 << 16
                wheel.writestr(entry, content, ZIP_DEFLATED)
        wheel.close()
    finally:
        with suppress(OSError):  # on a full disk, `WheelFile.close` fails before it lets go of the file
            ZipFile.close(wheel)
    return folder / name, set(map(_module, withheld))


def has_withheld_files(wheel: Path) -> bool:
    return bool(_withheld(_members_of(wheel).keys(), set()))


def _members_of(wheel: Path) -> dict[str, bytes]:
    if not is_zipfile(wheel):
        return {}
    with ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def _running() -> tuple[str, dict[str, bytes]]:
    installed = metadata.distribution("trnlab")
    stem = f"trnlab-{installed.version}"
    paths = (path for package in PACKAGES for path in sorted(LAB.with_name(package).rglob("*")))
    files = (path for path in paths if path.is_file() and "__pycache__" not in path.parts)
    members = {path.relative_to(LAB.parent).as_posix(): path.read_bytes() for path in files}
    for name in ("METADATA", "entry_points.txt"):
        members[f"{stem}.dist-info/{name}"] = (installed.read_text(name) or "").encode()
    return f"{stem}-py3-none-any.whl", {**members, f"{stem}.dist-info/WHEEL": _DESCRIPTION}


def _withheld(members: Set[str], imported: Set[str]) -> set[str]:
    policy = Policy(LAB)
    home = policy.top / "src"
    if not policy.tree.in_git or not policy.tree.tracks(home / "trnlab" / "__init__.py"):
        return set()
    loaded = {*imported, *sys.modules}
    present = (member for member in members if (home / member).is_file())
    return {member for member in present if policy.objection(home / member, imported=_module(member) in loaded)}


def _module(member: str) -> str:
    return member.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
