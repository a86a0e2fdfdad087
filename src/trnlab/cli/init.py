"""`trnlab init`."""

from __future__ import annotations

import json
import os
import re
import shlex
import tomllib
from importlib import metadata, resources
from pathlib import Path
from urllib.parse import urlsplit

import click

from trnlab.cases.errors import UsageError
from trnlab.cli.options import example

REQUIREMENTS = "requirements-trnlab.txt"
WORKFLOWS = ".github/workflows"
TEMPLATES = {
    "example_kernel.py": "example_kernel.py.in",
    "example_suite.py": "example_suite.py.in",
    "noxfile.py": "noxfile.py.in",
    ".gitignore": "gitignore",
}


@click.command(epilog=example("trnlab init", "trnlab simulate"))
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
def init(folder: Path) -> None:
    """Write an example kernel, its suite, a noxfile, the settings and a pipeline into FOLDER.

    Files that exist are kept as they are. The [tool.trnlab] table is added to a pyproject.toml that has none.
    """
    requirement = _requirement()
    files = {name: _template(template) for name, template in TEMPLATES.items()} | {REQUIREMENTS: f"{requirement}\n"}
    workflow, steps = _workflow(folder)
    files[workflow] = steps
    try:
        actions = {"pyproject.toml": _add_settings(folder / "pyproject.toml")}
        actions |= {name: _create(folder / name, text) for name, text in files.items()}
    except OSError as error:
        raise UsageError(f"cannot write {error.filename}: {error.strerror}") from None
    for name, action in actions.items():
        click.echo(f"{action:<9}{os.path.normpath(folder / name)}")
    if actions[".gitignore"] == "kept" and b"mlruns" not in (folder / ".gitignore").read_bytes():
        click.echo("\nAdd mlruns/ and .nox/ to your .gitignore.")
    if actions[REQUIREMENTS] == "created" and not re.search("(https?|ssh)://", requirement):
        click.echo(f"\n{REQUIREMENTS} says `{requirement}`. For CI, put a URL that runners can reach there.")
    if actions["noxfile.py"] == "kept" and b"trnlab" not in (folder / "noxfile.py").read_bytes():
        click.echo("\nThe pipeline runs `nox -s simulate`: add a session that calls `trnlab simulate` to your noxfile.")
    enter = "" if folder.resolve() == Path.cwd() else f"cd {shlex.quote(str(folder))} && "
    suite = " --suite example_suite.py" if actions["pyproject.toml"] == "kept" else ""
    click.echo(f"\nNext: {enter}trnlab simulate{suite}")


def _workflow(folder: Path) -> tuple[str, str]:
    """Its path from the folder, and its text. GitHub looks for workflows only at the top of the repository."""
    from trnlab import vcs

    folder, text = folder.resolve(), _template("pipeline.yml")
    tree = vcs.Tree(next(each for each in (folder, *folder.parents) if each.is_dir()))
    if not tree.in_git or tree.top == folder:
        return f"{WORKFLOWS}/trnlab.yml", text
    inner = tree.name(folder)
    if not inner.isprintable() or re.search(r"[*?\[\]'\\]|\$\{\{|[:#] | #", inner):
        raise UsageError(f"a workflow cannot name the folder {inner!r}: choose a name without quotes or wildcards")
    name = f"trnlab-{re.sub('[^A-Za-z0-9]+', '-', inner).strip('-')}".rstrip("-")
    text = (
        text.replace("./", f"./{inner}/")
        .replace("name: trnlab\n", f"name: {name}\n")
        .replace(": trnlab-$", f": {name}-$")
    )
    text = text.replace(
        "jobs:\n", f"defaults:\n  run:\n    working-directory: {json.dumps(inner, ensure_ascii=False)}\n\njobs:\n"
    )
    return os.path.relpath(tree.top / WORKFLOWS / f"{name}.yml", folder), text


def _template(name: str) -> str:
    return (resources.files("trnlab.cli") / "starter" / name).read_text(encoding="utf-8")


def _create(path: Path, text: str) -> str:
    path = Path(os.path.normpath(path.parent.resolve() / path.name))
    if path.exists() or path.is_symlink():
        return "kept"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return "created"


def _add_settings(path: Path) -> str:
    from trnlab import settings

    table = _template("settings.toml")
    if not path.exists():
        return _create(path, table)
    if settings.read_table(path) is not None:
        return "kept"
    before = path.read_bytes()
    addition = ("\n" if before.endswith(b"\n") else "\n\n") + table
    try:
        tomllib.loads(before.decode("utf-8-sig") + addition)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"[tool.trnlab] cannot be added to {path} ({error}); add it by hand:\n{table}") from None
    with path.open("a", encoding="utf-8", newline="\r\n" if b"\r\n" in before else "\n") as file:
        file.write(addition)
    return "extended"


def _requirement() -> str:
    """The trnlab that is running, by where it was installed from, without credentials."""
    installed = metadata.distribution("trnlab")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if not origin:
        return f"trnlab=={installed.version}"
    parts = urlsplit(origin["url"])
    url = origin["url"].partition("?")[0].replace(parts.netloc, _without_login(parts.netloc), 1)
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    # The pip that comes with Python 3.11 refuses a named requirement whose repository has no host.
    return url if vcs and not parts.netloc else f"trnlab @ {url}"


def _without_login(netloc: str) -> str:
    return netloc if netloc.startswith("git@") else netloc.rpartition("@")[2]
