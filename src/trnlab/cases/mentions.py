"""The files and modules that a Python file names, whether or not it goes on to read them."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

_DATA_SUFFIXES = (
    *(".csv", ".npy", ".npz", ".pt", ".safetensors", ".parquet", ".arrow", ".feather", ".h5", ".hdf5", ".duckdb"),
    *(".onnx", ".gguf"),
)


def named_data(source: Path) -> list[Path]:
    """The data files that a Python file names literally, relative to itself or to the current folder."""
    return [path for path in _named(source, _strings(source)) if path.name.endswith(_DATA_SUFFIXES) and path.is_file()]


def named_paths(source: Path) -> list[Path]:
    """Any file that it names, also through an environment variable, and any folder in which it names nothing."""
    texts = _strings(source)
    texts += [os.environ[text] for text in texts if text in os.environ]
    paths = _named(source, [text.partition("*")[0] for text in texts])
    return [path for path in paths if not any(path in other.parents for other in paths)]


def named_modules(source: Path) -> set[str]:
    """Each part of the dotted names that it imports, or holds in a string as `importlib` takes them."""
    names = _strings(source)
    for node in _nodes(source):
        if isinstance(node, ast.alias):
            names.append(node.name)
        elif isinstance(node, ast.ImportFrom):
            names.append(node.module or "")
    return {part for name in names for part in name.split(".") if part.isidentifier()}


def _named(source: Path, texts: Iterable[str]) -> list[Path]:
    """What exists of these names, alone or joined as in `Path("data") / "x.npy"`."""
    names = [os.path.expanduser(text) for text in dict.fromkeys(texts) if text.strip("./~ ")]  # noqa: PTH111
    found: dict[Path, None] = {}
    folders = [source.parent, Path.cwd()]
    for folder in folders:
        for path in (Path(os.path.normpath(folder / name)) for name in names):
            if path not in found and os.path.exists(path):  # noqa: PTH110  (it takes a name of any length)
                found[path] = None
                folders += [path] if path.is_dir() and not path.is_symlink() else []
    return list(found)


def _strings(source: Path) -> list[str]:
    texts = (node.value for node in _nodes(source) if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return [text for text in texts if len(text) < 200 and text.isprintable()]


def _nodes(source: Path) -> Iterator[ast.AST]:
    try:
        return ast.walk(ast.parse(source.read_bytes()))
    except (SyntaxError, ValueError, OSError):  # a compiled module, or one that is gone
        return iter(())
