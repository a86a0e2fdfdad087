"""What a sweep was made from: enough to run it again."""

from __future__ import annotations

import getpass
import os
import platform
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Self

from packaging.utils import canonicalize_name
from pydantic import BaseModel, Field, JsonValue

from trnlab.cases.result import FORMAT
from trnlab.tracking import layout, snapshot
from trnlab.tracking.credentials import Scrubber

if TYPE_CHECKING:
    from trnlab.vcs import Checkout

_NOTABLE_PACKAGES = ("trnlab", "numpy", "scipy", "ml-dtypes", "torch", "transformers", "mlflow")


class Provenance(BaseModel):
    """Stored as `provenance.json`. It holds no address of a git remote or a package index."""

    format: int = FORMAT
    backend: str
    seed: int
    options: dict[str, JsonValue] = {}
    user: str = ""
    commit: str = ""
    branch: str = ""
    dirty: bool = False
    commit_time: float = 0.0
    subject: str = ""
    platform: str = ""
    versions: dict[str, str] = {}
    """Python, the toolchain, and the packages that results depend on most."""
    packages: dict[str, str] = {}
    """Every installed package."""
    suites: list[str] = []
    """Module names, and paths inside the run's `suites` folder."""
    python_path: list[str] = []
    """The folders inside `suites` from which the suites import."""
    workdir: str = "."
    """The folder inside `suites` in which the command ran."""
    files: dict[str, Path] = Field(default={}, exclude=True)
    """The local files to log, by their name in the run."""

    @property
    def trial(self) -> bool:
        """Whether the sweep tries another SDK than the pinned one. It is gated, but sets no level for others."""
        device = self.options.get("device")
        return isinstance(device, dict) and device.get("sdk", "pinned") != "pinned"

    @classmethod
    def collect(
        cls,
        *,
        backend: str,
        seed: int,
        options: Mapping[str, JsonValue],
        suites: Sequence[str],
        git: Checkout | None = None,
        toolchain: Mapping[str, str] = {},
        wheel: Path | None = None,
    ) -> Self:
        """Describe a sweep that is about to run in this process's environment."""
        packages = installed_packages()
        notable = {name: packages[name] for name in _NOTABLE_PACKAGES if name in packages}
        sources = snapshot.of_suites(suites)
        files = {f"{layout.SUITES}/{name}": path for name, path in sources.files.items()}
        wheel = wheel or Path(os.environ.get("TRNLAB_WHEEL", ""))
        if wheel.is_file():
            files[f"{layout.WHEEL}/{wheel.name}"] = wheel
        facts = {
            "backend": backend,
            "seed": seed,
            "options": dict(options),
            "user": current_user(),
            "platform": platform.platform(),
            "versions": {"python": platform.python_version(), **notable, **toolchain},
            "packages": packages,
            "suites": sources.suites,
            "python_path": sources.python_path,
            "workdir": sources.workdir,
        }
        if git:
            facts |= {name: getattr(git, name) for name in ("commit", "branch", "dirty", "commit_time", "subject")}
        return cls(**Scrubber().data(facts), files=files)

    def write(self, folder: Path) -> None:
        """Write the sweep's own artifacts: this record, the pins, the suites and the wheel."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / layout.PROVENANCE).write_text(self.model_dump_json(indent=1), encoding="utf-8")
        pins = "".join(f"{name}=={version}\n" for name, version in self.packages.items() if name != "trnlab")
        (folder / layout.PINS).write_text(pins, encoding="utf-8")
        scrubber = Scrubber()
        for name, path in self.files.items():
            scrubber.copy(path, folder / name)
        if not (folder / layout.WHEEL).exists():
            snapshot.pack_installed_wheel(folder / layout.WHEEL)


def installed_packages() -> dict[str, str]:
    """Names and versions only: the URL that pip records for a package may hold a token."""
    found: dict[str, str] = {}
    for distribution in metadata.distributions():
        fields = distribution.metadata
        if "Name" in fields:
            found.setdefault(canonicalize_name(fields["Name"]), fields["Version"])
    return dict(sorted(found.items()))


def current_user() -> str:
    try:
        return os.environ.get("GITHUB_ACTOR") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"
