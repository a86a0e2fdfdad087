"""What `trnlab doctor` leaves for a bug report: a page to read, and an archive of all that the trial printed."""

from __future__ import annotations

import io
import json
import os
import platform
import re
import shlex
import traceback
import zipfile
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path

from trnlab.backends.neuron import host
from trnlab.backends.neuron.first_contact import Check
from trnlab.backends.neuron.readiness import Toolkit
from trnlab.backends.neuron.sdk import sdk_variables
from trnlab.cases.errors import UnfitEnvironmentError, UsageError
from trnlab.privacy.secrets import MASK, scrub

PAGE_TAIL = 20_000
ARCHIVE_TAIL = 2_000_000
"""In characters, of each file."""
ON_THE_PAGE = ("*.log", "log-neuron-cc.txt", "summary.json")
IN_THE_ARCHIVE = (*ON_THE_PAGE, "job.json", "progress.json", "compile.json", "columns.json")
# neuron-ls names the instance, and gives other users' command lines. Its keys from SDK 2.34 on are not known.
_TEXT = r'"(?:[^"\\]|\\.)*"?'
_NOT_OURS = re.compile(
    rf'("(?:\w*(?:command|cmd)\w*|arg[sv]|instance_?id)"\s*:\s*)(?:{_TEXT}|\[(?:[\s,]*{_TEXT})*\s*\]?)', re.I
)
_INSTANCE_ID = re.compile(r"\bi-[0-9a-f]{8,17}\b")


def line_of(check: Check) -> str:
    return _line("ok" if check.ok else "FAILED", check.name, check.observed)


def ending(error: BaseException) -> str:
    """Why the trial was cut short, and unless we foresaw that, where."""
    if isinstance(error, UnfitEnvironmentError | UsageError):
        return _line("FAILED", "readiness", str(error))
    return _line("FAILED", "cut short", "".join(traceback.format_exception(error)))


def inventory(toolkit: Toolkit) -> Iterator[str]:
    yield _line("ok", "trnlab", ", ".join(_own_versions().values()))
    if found := toolkit.host:
        busy = f"; in use by {len(found.holders)} other processes" if found.holders else ""
        yield _line("ok", "device", f"{found.machine}, {len(found.physical_cores)} physical cores{busy}")
    if toolkit.system_versions:
        yield _line("ok", "system packages", _listed(toolkit.system_versions))
    for name, environment in toolkit.environments.items():
        yield _line("ok", f"{name} environment", _listed(environment.versions))
    for reason in () if toolkit.problems else toolkit.gaps.values():
        yield _line("absent", "torch formulas and models will not run", reason)
    for caution in toolkit.cautions:
        yield _line("note", "versions", caution)


def page(lines: Sequence[str], checks: Sequence[Check], folder: Path) -> str:
    sections = {"Checks": "\n".join(lines), "Calls that failed": _failed_calls(checks)}
    sections |= _outputs(folder, ON_THE_PAGE, PAGE_TAIL)
    blocks = (f"## {title}\n\n````text\n{text.strip()}\n````\n" for title, text in sections.items() if text.strip())
    return _masked("# trnlab doctor\n\n" + "\n".join(blocks))


def archive(lines: Sequence[str], checks: Sequence[Check], folder: Path, toolkit: Toolkit) -> bytes:
    """A ZIP file of text alone, so that its sender can read all of it first."""
    versions = {
        **_own_versions(),
        "system packages": toolkit.system_versions,
        "environments": {name: environment.versions for name, environment in toolkit.environments.items()},
        "variables": sdk_variables(os.environ),
    }
    members = {
        "report.md": page(lines, checks, folder),
        "versions.json": json.dumps(versions, indent=2, ensure_ascii=False),
        "failed-calls.txt": _failed_calls(checks),
        "neuron-ls.txt": "\n".join(_listings()),
        **{f"stages/{name}": text for name, text in _outputs(folder, IN_THE_ARCHIVE, ARCHIVE_TAIL).items()},
    }
    with io.BytesIO() as data:
        with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as packed:
            for name, text in members.items():
                if text:
                    packed.writestr(name, _masked(text))
        return data.getvalue()


def _own_versions() -> dict[str, str]:
    try:
        system = platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        system = platform.system()
    python = f"Python {platform.python_version()}"
    return {"trnlab": metadata.version("trnlab"), "python": python, "system": system, "platform": platform.platform()}


def _failed_calls(checks: Sequence[Check]) -> str:
    errors = ((check.name, error) for check in checks for error in check.errors)
    return "\n\n".join(f"{name}\ncall: {error.call or 'none of the SDK'}\n{error}" for name, error in errors)


def _listings() -> Iterator[str]:
    for flags in host.LISTING_FLAGS if (tool := host.find_tool("neuron-ls")) else ():
        yield f"$ {shlex.join([str(tool), *flags])}"
        try:
            done = host.list_devices(str(tool), flags)
            yield f"{done.stdout}{done.stderr}\nexit status {done.returncode}\n"
        except UnfitEnvironmentError as error:
            yield str(error)


def _outputs(folder: Path, patterns: Sequence[str], tail: int) -> dict[str, str]:
    """Masked before they are cut, since half a secret would not be recognised."""
    files = sorted(file for pattern in patterns for file in folder.glob(f"*/{pattern}"))
    return {file.relative_to(folder).as_posix(): _masked(file.read_text(errors="replace"))[-tail:] for file in files}


def _masked(text: str) -> str:
    text = _INSTANCE_ID.sub(MASK, _NOT_OURS.sub(rf'\1"{MASK}"', scrub(text)))
    return text.encode(errors="backslashreplace").decode()


def _listed(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items())


def _line(state: str, name: str, observed: str) -> str:
    return f"{state:7}{name}: {observed}"
