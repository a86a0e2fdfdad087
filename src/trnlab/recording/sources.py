"""Python source for a launch's kernel and arguments, and the imports that it needs."""

from __future__ import annotations

import builtins
import dataclasses
import decimal
import enum
import json
import keyword
import math
import os
import sys
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from trnlab.cases.arrays import is_float
from trnlab.reach.owners import is_local, is_nki
from trnlab.recording.definitions import imports_stand_ins, package_of, set_in_loops
from trnlab.sim import ByRank, Kernel
from trnlab.sim.state.objects import NKIObject
from trnlab.trace.dtypes import find_dtype

_NKI_ALIASES = {"nki.language": "nl", "nki.isa": "nisa", "nki.collectives": "ncc"}
_TAKEN = {"HERE", "Path", "SimpleNamespace", "fill_in", "ncc", "nisa", "nki", "nl", "np", "rng", "sys", "trnlab"}


def quoted(text: str) -> str:
    escaped = (each if each.isprintable() else repr(each)[1:-1] for each in json.dumps(text, ensure_ascii=False))
    return "".join(escaped)


def _is_name(text: str) -> bool:
    """Whether it can stand in source code as it is."""
    return text.isidentifier() and not keyword.iskeyword(text) and unicodedata.is_normalized("NFKC", text)


class Sources:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._taken = {*_TAKEN, *dir(builtins), *keyword.kwlist}
        self._modules: dict[ModuleType, tuple[str, dict[str, None]]] = {}
        """The user's modules, each with its name in the suite and the names that are used from it."""

    def new_name(self, wish: str) -> str:
        base = "".join(each if f"_{each}".isidentifier() else "_" for each in unicodedata.normalize("NFKC", wish))
        name = base = base if base.isidentifier() else f"_{base}"
        count = 1
        while name in self._taken:
            name = f"{base}_{(count := count + 1)}"
        self._taken.add(name)
        return name

    def imports(self) -> list[str]:
        paths: dict[str, None] = {}
        lines = []
        for module, (alias, names) in self._modules.items():
            file = Path(str(module.__file__)).resolve()
            root, _ = package_of(file)
            if _needs_loading(module, file, root):
                lines.append(f"{alias} = trnlab.load_script({self._path(file)}, {', '.join(map(quoted, names))})")
                continue
            if is_local(str(file)) and (root := _import_root(module, file)) != self._folder:
                paths[f"sys.path.insert(0, str({self._path(root)}))"] = None
            lines.append(f"import {module.__name__}" + f" as {alias}" * (alias != module.__name__))
        return [*paths, *sorted(lines, key=lambda line: not line.startswith("import "))]

    def kernel(self, kernel: Kernel) -> str:
        def is_its(value: object) -> bool:
            return isinstance(value, Kernel) and value.func is kernel.func and not (value.lnc or value.schedule)

        homes = [sys.modules[name] for name in (kernel.func.__module__, "__main__") if name in sys.modules]
        named = ((home, name) for home in homes for name, value in list(vars(home).items()) if is_its(value))
        if found := next((each for each in named if _is_lasting(*each)), None):
            text = self._member(*found)
        elif plain := self._by_name(kernel.func):
            text = f"nki.jit({plain})"
        else:
            return f"fill_in({quoted(f'the kernel {kernel.name}, which has no name at the top level of a file')})"
        text += f".with_schedule({self.value(list(kernel.schedule))})" if kernel.schedule else ""
        return text + (f"[{kernel.lnc}]" if kernel.lnc else "")

    def value(self, value: Any, with_ranges: bool = True) -> str:
        """Without ranges, the text is the same for arrays that differ only in their values."""

        def inner(item: Any) -> str:
            return self.value(item, with_ranges)

        def call(kind: str | None, fields: Mapping[str, Any]) -> str | None:
            if not all(map(_is_name, fields)):
                return kind and f"{kind}(**{inner(fields)})"
            return kind and f"{kind}({', '.join(f'{name}={inner(item)}' for name, item in fields.items())})"

        text: str | None
        if isinstance(value, np.ndarray):
            text = _random_array(value) if with_ranges else f"{value.shape} {value.dtype}"
        elif isinstance(value, enum.Enum):
            text = self._by_name(value) or self._enum_member(value)
        elif isinstance(value, np.generic):
            text = inner(value.item())
        elif type(value) is float and not math.isfinite(value):
            text = f'float("{value}")'
        elif value is None or type(value) in (bool, int, float, str, bytes, range):
            text = quoted(value) if isinstance(value, str) else repr(value)
        elif dtype := find_dtype(value):
            text = self._by_name(dtype)
        elif isinstance(value, ByRank):
            text = f"trnlab.ByRank({inner(list(value))})"
        elif isinstance(value, tuple) and hasattr(value, "_asdict"):
            text = call(self._by_name(type(value)), value._asdict())
        elif isinstance(value, tuple | list):
            items = ", ".join(map(inner, value))
            text = f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
        elif isinstance(value, Mapping):
            text = "{" + ", ".join(f"{inner(key)}: {inner(item)}" for key, item in value.items()) + "}"
        elif dataclasses.is_dataclass(type(value)):
            names = (field.name for field in dataclasses.fields(value) if field.init)
            text = call(self._by_name(type(value)), {name: getattr(value, name) for name in names})
        elif isinstance(value, NKIObject | SimpleNamespace):
            text = call(
                "SimpleNamespace" if type(value) is SimpleNamespace else self._by_name(type(value)), vars(value)
            )
        else:
            text = self.kernel(value) if isinstance(value, Kernel) else self._by_name(value)
        return text or f"fill_in({quoted(f'an argument of the type {type(value).__qualname__}')})"

    def _enum_member(self, member: enum.Enum) -> str | None:
        if not (kind := self._by_name(type(member))):
            return None
        if member.name not in type(member).__members__:  # a union of flags
            return f"{kind}({self.value(member.value)})"
        return f"{kind}.{member.name}" if _is_name(member.name) else f"{kind}[{quoted(member.name)}]"

    def _by_name(self, value: Any) -> str | None:
        """For a part of `nki`, or a function or class at the top level of a file."""
        if is_nki(value):
            spaces = ((alias, vars(sys.modules[module])) for module, alias in _NKI_ALIASES.items())
            found = (f"{alias}.{name}" for alias, space in spaces for name, each in space.items() if each is value)
            return next(found, None)
        module, name = sys.modules.get(getattr(value, "__module__", "")), getattr(value, "__name__", "")
        if module is None or vars(module).get(name) is not value or not _is_lasting(module, name):
            return None
        return self._member(module, name)

    def _member(self, module: ModuleType, name: str) -> str:
        if module not in self._modules:
            wish = Path(str(module.__file__)).stem if module.__name__ == "__main__" else module.__name__.split(".")[-1]
            self._modules[module] = self.new_name(wish), {}
        alias, names = self._modules[module]
        names[name] = None
        return f"{alias}.{name}"

    def _path(self, path: Path) -> str:
        return f"HERE / {quoted(os.path.relpath(path, self._folder))}"


def _is_lasting(module: ModuleType, name: str) -> bool:
    """Whether a suite can reach the same thing by this name."""
    file = getattr(module, "__file__", None) or ""
    return bool(file) and _is_name(name) and not (module.__name__ == "__main__" and name in set_in_loops(file))


def _needs_loading(module: ModuleType, file: Path, root: Path) -> bool:
    """Whether an import would run a script, find nothing, or ask for a stand-in."""
    if module.__name__.rpartition(".")[2] != (file.parent.name if file.stem == "__init__" else file.stem):
        return True
    if module.__name__ == "__main__" or not all(map(_is_name, module.__name__.split("."))):
        return True
    packages = (folder / "__init__.py" for folder in file.parents if root in folder.parents)
    return any(map(imports_stand_ins, [file, *packages]))


def _import_root(module: ModuleType, file: Path) -> Path:
    return file.parents[module.__name__.count(".") + (file.name == "__init__.py")]


def _random_array(array: np.ndarray) -> str:
    """Values in the range that was seen, so that indices stay in bounds and scales stay positive."""
    if array.dtype.names:
        packed = f"nl.{array.dtype.names[0]}.host"
        return f"{_random_array(array.view(f'u{array.itemsize}'))}.view({packed})"
    name = quoted(array.dtype.name)
    if not is_float(array.dtype):
        least, most = (int(array.min()), int(array.max())) if array.size else (0, 0)
        return f"rng.integers({least}, {most + 1}, {array.shape}, {name})"
    values = array.astype(np.float64 if array.itemsize == 8 else np.float32)
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    if low == high:  # a constant input would let many wrong kernels pass
        low, high = sorted((high / 2, high)) if high else (-1, 1)
    return f"rng.uniform({_short_bounds(low, high)}, {array.shape}).astype({name})"


def _short_bounds(low: float, high: float) -> str:
    """Rounded inwards, since a kernel may be defined only up to a bound, and to as few digits as keep most between."""
    for digits in range(3, 18):
        least = float(decimal.Context(digits, decimal.ROUND_CEILING).create_decimal(repr(low)))
        most = float(decimal.Context(digits, decimal.ROUND_FLOOR).create_decimal(repr(high)))
        if most - least >= 0.9 * (high - low):
            break
    return ", ".join(repr(bound).removesuffix(".0") for bound in (least, most))
