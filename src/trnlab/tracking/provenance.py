"""What a sweep was made from: enough to run it again."""

from __future__ import annotations

import filecmp
import getpass
import os
import platform
import shutil
import tomllib
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Self

import tomli_w
from packaging.utils import canonicalize_name
from pydantic import BaseModel, Field, JsonValue

from trnlab.files import write_atomically
from trnlab.gate import Code
from trnlab.privacy.secrets import Scrubber
from trnlab.tracking import layout
from trnlab.vcs import Checkout, Origin

_NOTABLE_PACKAGES = ("trnlab", "numpy", "scipy", "ml-dtypes", "torch", "transformers", "mlflow")


class SourceFile(BaseModel):
    """One of the user's files that a sweep read."""

    sha256: str
    withheld: str = ""
    """Why it is not stored with the run."""


class Provenance(BaseModel):
    """Stored as `provenance.json`. It holds no address of a git remote or a package index."""

    format: int = layout.FORMAT
    backend: str
    seed: int
    options: dict[str, JsonValue] = {}
    user: str = ""
    commit: str = ""
    branch: str = ""
    dirty: bool = False
    commit_time: float = 0.0
    author_time: float = 0.0
    subject: str = ""
    origin: Origin | None = None
    code: Code | None = None
    platform: str = ""
    versions: dict[str, str] = {}
    """Python, the toolchain, and the packages that results depend on most."""
    costs: str = ""
    """The user's cost table, if one made the estimates, without its comments."""
    packages: dict[str, str] = {}
    """Every installed package."""
    suites: list[str] = []
    """Module names, and paths inside the run's `suites` folder."""
    suite_sources: dict[str, str] = {}
    """The same by suite name."""
    top: str = ""
    """The local folder that `suites` mirrors."""
    sources: dict[str, SourceFile] = {}
    python_path: list[str] = []
    """The folders inside `suites` from which the suites import."""
    package_folders: dict[str, str] = {}
    """The folders of the packages that are imported under another name than their folder's."""
    workdir: str = "."
    """The folder inside `suites` in which the command ran."""
    files: dict[str, Path] = Field(default={}, exclude=True)
    """The local files to log, by their name in the run."""

    @property
    def keywords(self) -> list[str]:
        """Those of `-k`. Format 1 had one at most."""
        given = self.options.get("keyword") or []
        return [str(each) for each in (given if isinstance(given, list) else [given])]

    @property
    def trial(self) -> bool:
        """Whether the sweep tries another SDK or NKI release than the project's. It is gated, but sets no level."""
        device = self.options.get("device")
        tries_sdk = isinstance(device, dict) and device.get("sdk", "pinned") != "pinned"
        return tries_sdk or bool(self.options.get("nki_trial"))

    @property
    def given_release(self) -> str | None:
        """That of `--nki`."""
        return str(self.options["nki"]) if self.options.get("nki_given") else None

    @classmethod
    def collect(
        cls,
        *,
        backend: str,
        seed: int,
        options: Mapping[str, JsonValue],
        git: Checkout | None = None,
        origin: Origin | None = None,
        toolchain: Mapping[str, str] = {},
        costs: Path | None = None,
    ) -> Self:
        """Describe a sweep that is about to run in this process's environment. A `Snapshot` adds its files."""
        packages = installed_packages()
        notable = {name: packages[name] for name in _NOTABLE_PACKAGES if name in packages}
        scrubber = Scrubber()
        facts = {
            "options": scrubber.data(dict(options)),
            "user": scrubber.text(current_user()),
            "platform": platform.platform(),
            "versions": {"python": platform.python_version(), **notable, **scrubber.data(dict(toolchain))},
        }
        if costs:
            facts["costs"] = tomli_w.dumps(scrubber.data(tomllib.loads(costs.read_text(encoding="utf-8-sig"))))
        if git:
            facts |= {name: getattr(git, name) for name in ("commit", "branch", "commit_time", "author_time")}
            facts |= {"dirty": git.edited, "subject": scrubber.text(git.subject)}
        return cls(backend=backend, seed=seed, packages=packages, origin=origin, **facts)

    def write(self, folder: Path) -> None:
        """Write the sweep's own artifacts, or bring them up to date: this record, the pins, the files and the wheel."""
        for name, path in self.files.items():
            if not (folder / name).exists() or not filecmp.cmp(path, folder / name):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(path, folder / name)
        pins = "".join(f"{name}=={version}\n" for name, version in self.packages.items() if name != "trnlab")
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / layout.PINS, [pins])
        write_atomically(folder / layout.PROVENANCE, [self.model_dump_json(indent=1)])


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
