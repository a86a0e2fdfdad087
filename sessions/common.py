"""What the sessions share: building the wheel, installing it, and running the command."""

from __future__ import annotations

import os
import signal
import subprocess
from pathlib import Path

import nox

ROOT = Path(__file__).resolve().parents[1]
PINNED = ("-c", str(ROOT / "constraints.txt"))
EXIT_STATUS = {
    1: "a case failed or regressed",
    2: "wrong usage, configuration or suite",
    3: "the environment is not fit",
}


def build_wheel(session: nox.Session, folder: Path, project: Path = ROOT) -> Path:
    pattern = nox.project.load_toml(project / "pyproject.toml")["project"]["name"].replace("-", "_") + "-*.whl"
    session.install(*PINNED, "hatchling")
    for old in folder.glob(pattern):
        old.unlink()
    with session.chdir(project):
        session.run("python", "-m", "hatchling", "build", "--target", "wheel", "--directory", str(folder), silent=True)
    return next(folder.glob(pattern))


def install_lab(session: nox.Session, extras: str = "encoder") -> Path:
    """Build the wheel from the working tree and install it, even where the environment is reused."""
    wheel = build_wheel(session, Path(session.create_tmp()).resolve())
    # The version stays the same from edit to edit, so pip would keep the old code; and -R skips `session.install`.
    session.run("python", "-m", "pip", "install", "--force-reinstall", "--no-deps", str(wheel), silent=True)
    session.install(*PINNED, f"trnlab[{extras}] @ {wheel.as_uri()}" if extras else str(wheel))
    session.env["TRNLAB_WHEEL"] = str(wheel)
    return wheel


def run_lab(session: nox.Session, *arguments: str) -> None:
    """Run `trnlab` where the user ran nox. nox ends every failure with 1, so say which status it was."""
    variables = {**os.environ, **session.env, "PATH": os.pathsep.join([session.bin, os.environ["PATH"]])}
    environment = {name: value for name, value in variables.items() if value is not None}
    command = [str(Path(session.bin, "trnlab").absolute()), *arguments]
    with subprocess.Popen(command, cwd=session.invoked_from, env=environment) as process:
        status = _wait(process)
    if status:
        session.error(f"trnlab {arguments[0]} ended with exit status {status}: {EXIT_STATUS.get(status, 'stopped')}")


def _wait(process: subprocess.Popen[bytes]) -> int:
    """Whatever stops nox stops the command, which gets the time to store what has finished."""
    before = signal.signal(signal.SIGTERM, lambda *_: process.terminate())
    try:
        return process.wait()
    except KeyboardInterrupt:
        process.terminate()  # a terminal has told the command too, but a CI runner tells only nox
        process.wait()
        raise
    finally:
        signal.signal(signal.SIGTERM, before)


def install_for_development(session: nox.Session, group: str, *flags: str) -> None:
    """The working tree itself, with every extra and this dependency group."""
    project = nox.project.load_toml(ROOT / "pyproject.toml")
    session.install(*PINNED, *flags, "-e", f"{ROOT}[encoder,ray]", *nox.project.dependency_groups(project, group))
