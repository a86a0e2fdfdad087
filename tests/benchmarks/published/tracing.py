"""From a row of the tables to a trace, by running the kernel that it names from a folder of repositories."""

import ast
import contextlib
import io
import json
import re
import subprocess
import sys
import tarfile
import tempfile
import textwrap
import types
import zlib
from functools import cache
from pathlib import Path

import ml_dtypes
import numpy as np

from trnlab import sim
from trnlab.trace import load

LIBRARY, LIBRARY_PATH = "nki-library", "src/nkilib_src"
"""Several kernels import `nkilib`. It comes from this repository, as it is checked out."""
_HOST_ONLY = {"torch", "torch_xla", "benchmark"}
_LISTING = re.compile(r"(\w+) \(listing at line (\d+)\)")


class Untraced(Exception):
    """A row's kernel is not in the folder, or does not run."""


def trace_of(row, repositories, cache_folder=None):
    """The row's trace. `cache_folder` keeps it for as long as the row and the simulator's lowering stay the same."""
    launch = json.dumps([row.repo, row.commit, row.path, row.function, row.chip, row.lnc, row.inputs])
    name = f"{row.id}.{zlib.crc32(launch.encode()):08x}.{sim.LOWERING_REVISION}.trace"
    if cache_folder and (cache_folder / name).is_file():
        return load(cache_folder / name)
    if repositories is None:
        raise Untraced("no folder of repositories was given")
    trace = _trace(row, repositories)
    if cache_folder:
        cache_folder.mkdir(parents=True, exist_ok=True)
        trace.save(cache_folder / name)
    return trace


def _trace(row, repositories):
    inputs = json.loads(row.inputs)
    constants = inputs.pop("module_constants", {})
    arguments = {name: _argument(value) for name, value in inputs.items()}
    library = repositories / LIBRARY / LIBRARY_PATH
    sim.install()
    with _tree(repositories, row) as root, _imports_from((root / row.path).parent, library):
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                kernel = _kernel(root, row, constants)
                launch = sim.run(kernel, (), arguments, row.lnc, row.chip, arithmetic=False)
        except Exception as problem:
            raise Untraced(f"{type(problem).__name__}: {problem}") from problem
        if launch.exception is not None:
            raise Untraced(str(launch.exception))
        launch.trace.statements  # noqa: B018 - they are read from the source, which is about to go
    return launch.trace


def _argument(value):
    if not isinstance(value, dict):
        return value
    dtype = np.dtype(getattr(ml_dtypes, value["dtype"], value["dtype"]))
    return np.full(value["shape"], value["fill"], dtype) if "fill" in value else np.zeros(value["shape"], dtype)


@contextlib.contextmanager
def _tree(repositories, row):
    """The kernel's folder as of the row's commit. A repository that is no git clone is taken as it stands."""
    clone = repositories / row.repo.rpartition("/")[2]
    if not clone.is_dir():
        raise Untraced(f"{clone} is missing; it should be a clone of {row.repo}")
    if not (clone / ".git").exists():
        yield clone
        return
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(fileobj=io.BytesIO(_archive(clone, row.commit, row.path.rpartition("/")[0]))) as archive:
            archive.extractall(folder, filter="data")
        yield Path(folder)


@cache
def _archive(clone, commit, folder):
    command = ["git", "-C", str(clone), "archive", "--end-of-options", commit, folder or "."]
    done = subprocess.run(command, capture_output=True, check=False)
    if done.returncode:
        raise Untraced(f"{clone} has no {folder} at {commit}: {done.stderr.decode().strip()}")
    return done.stdout


@contextlib.contextmanager
def _imports_from(folder, library):
    """Two kernels' neighbours may share a name, so those are forgotten afterwards."""
    path, sys.path = sys.path, [str(folder), str(library), *sys.path]
    known = set(sys.modules)
    try:
        yield
    finally:
        sys.path = path
        for name in set(sys.modules) - known:
            if Path(getattr(sys.modules[name], "__file__", None) or "").is_relative_to(folder):
                del sys.modules[name]


def _kernel(root, row, constants):
    """Run the file's imports, constants and definitions, and none of the timing script around them."""
    file, function = root / row.path, row.function
    source = file.read_text(encoding="utf-8")
    if listing := _LISTING.fullmatch(function):
        function, source = listing[1], _listing(source, int(listing[2]))
    module = types.ModuleType(file.stem)
    module.__file__ = str(file)
    if row.path.startswith(LIBRARY_PATH):
        module.__package__ = ".".join(Path(row.path).relative_to(LIBRARY_PATH).parent.parts)
    statements = ast.parse(source).body
    last = max(place for place, node in enumerate(statements) if getattr(node, "name", None) == function)
    kept = [node for place, node in enumerate(statements) if _belongs_to_kernel(node, is_early=place <= last)]
    sys.modules.setdefault(module.__name__, module)  # dataclasses look their module up
    exec(compile(ast.Module(kept, []), str(file), "exec"), vars(module))
    vars(module).update(constants)
    return getattr(module, function)


def _belongs_to_kernel(node, is_early):
    if isinstance(node, ast.Import | ast.ImportFrom):
        names = [node.module or ""] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
        return not any(name.partition(".")[0] in _HOST_ONLY for name in names)
    if isinstance(node, ast.Assign):
        is_named = all(isinstance(target, ast.Name | ast.Tuple) for target in node.targets)
        is_plain = not any(isinstance(part, ast.Call | ast.Name) for part in ast.walk(node.value))
        return is_named and (is_early or is_plain)
    return isinstance(node, ast.FunctionDef | ast.ClassDef | ast.AnnAssign)


def _listing(page, line):
    """The block of code around a line of a reStructuredText page, with its lines at their numbers."""
    lines = page.splitlines()
    start = max(place for place in range(line) if lines[place].startswith(".. code")) + 1
    stop = next((place for place in range(line, len(lines)) if lines[place][:1].strip()), len(lines))
    return "\n" * start + textwrap.dedent("\n".join(lines[start:stop]))
