"""Reading and writing cost tables as TOML: the bundled ones, and a user's, which replaces any of their numbers."""

from __future__ import annotations

import json
import math
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields
from difflib import get_close_matches
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

from trnlab.files import write_atomically
from trnlab.timing.costs import Chip, CostTable, CostTableError
from trnlab.trace.targets import PARTITIONS, TARGETS, find_target

TABLES = Path(__file__).with_name("tables")
Costs = CostTable | str | PathLike[str] | None
"""A table, the path of one, or None for the bundled one."""

_COMPLETE = "trn2"
"""The chip whose file has every entry. The others borrow from it."""
_ENGINES = ("tensor", "vector", "scalar", "gpsimd", "sync")
_DIVISORS: tuple[str, ...] = (
    "mhz",
    "speed",
    "speedup",
    "per_us",
    "efficiency",
    "start",
    "pass",
    "launch_us",
    "float32",
    "onezero",
)
_DIVISORS += ("sbuf_share", "low", "high", "factor")
"""The ends of the names of numbers that cannot be zero."""
_WHOLE = {field.name for field in fields(Chip) if field.type == "int"}
_LEAST = {"dma_engines": 1, "adjacent_partitions": 1, "full_issue_rows": 2}
_Document = dict[str, Any]


def cost_table(target: str, costs: Costs = None) -> CostTable:
    """The table that prices launches on `target`."""
    name = find_target(target).name
    table = _bundled(name) if costs is None else costs if isinstance(costs, CostTable) else load_costs(costs)
    if table.target != name:
        raise CostTableError(f"the cost table is for {table.target}, and cannot price a launch on {name}")
    return table


def model_version(target: str, costs: Costs = None) -> str:
    """Estimates for `target` can be compared only while this stays the same."""
    return cost_table(target, costs).version


def load_costs(path: str | PathLike[str]) -> CostTable:
    """Read a cost table. It names its `chip`, and what it leaves out keeps the value of that chip's bundled table."""
    try:
        given = _read(Path(path))
        if not isinstance(chip := given.get("chip"), str) or chip not in TARGETS:
            raise CostTableError(f'it must name its chip, as in chip = "trn2"; the chips are {", ".join(TARGETS)}')
        return _table(_overlaid(_bundled_document(chip), given))
    except OSError as problem:
        raise CostTableError(f"cannot read the cost table {path}: {problem.strerror}") from None
    except ValueError as problem:
        raise CostTableError(f"{path} is not a valid cost table: {problem}") from None


def save_costs(table: CostTable, path: str | PathLike[str], source: str = "") -> None:
    """Write a table with all its numbers. `source` is noted beside each constant that is not the bundled one."""
    bundled = asdict(_bundled(table.target).chip)
    functions: dict[str, list[str]] = {}
    for function, name in table.activation_tables.items():
        functions.setdefault(name or "any", []).append(function)
    constants = {
        name: {"value": value, "source": source} if source and value != bundled[name] else value
        for name, value in asdict(table.chip).items()
    }
    sections: dict[str, Mapping[str, Any]] = {"constants": constants, "activation_tables": functions}
    sections |= {**table.rows, "range": table.ranges}
    lines = [f"chip = {_toml(table.target)}"]
    for section, entries in sections.items():
        lines += ["", f"[{section}]", *(_toml_entry(name, value) for name, value in entries.items())]
    write_atomically(Path(path), [f"{line}\n" for line in lines])


def _toml_entry(name: str, value: Any) -> str:
    return f"{name if name.isidentifier() and name.isascii() else _toml(name)} = {_toml(value)}"


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(_toml_entry(*entry) for entry in value.items())} }}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _read(path: Path) -> _Document:
    return tomllib.loads(path.read_text(encoding="utf-8-sig"))


@cache
def _bundled(chip: str) -> CostTable:
    return _table(_bundled_document(chip))


@cache
def _bundled_document(chip: str) -> _Document:
    own = _read(TABLES / f"{chip}.toml")
    return own if chip == _COMPLETE else _overlaid(_bundled_document(_COMPLETE), own)


def _overlaid(base: _Document, given: _Document) -> _Document:
    merged = base | {"chip": given["chip"]}
    for section, entries in given.items():
        _require_known(section, base, "")
        if section == "activation_tables":
            merged[section] = _as_table(entries, section)
        elif section != "chip":
            merged[section] = dict(base[section])
            for name, entry in _as_table(entries, section).items():
                _require_known(name, base[section], f"{section}.")
                is_bare = section == "constants" and not isinstance(entry, dict)
                entry = {"value": entry} if is_bare else _as_table(entry, f"{section}.{name}")
                known = base[section].get("defaults", {}) | base[section][name]
                for key, value in entry.items():
                    _require_known(key, known, f"{section}.{name}.")
                    if key == "counts" and value != known[key]:
                        raise CostTableError(f"{section}.{name}.counts is not a cost, and must stay {known[key]!r}")
                merged[section][name] = base[section][name] | entry
    return merged


def _as_table(value: Any, where: str) -> _Document:
    if not isinstance(value, dict):
        raise CostTableError(f"{where} must be a table, not {value!r}")
    return value


def _require_known(name: str, known: Iterable[str], where: str) -> None:
    if name not in known:
        near = get_close_matches(name, known, 1)
        advice = f"did you mean {near[0]}?" if near else f"the known ones are {', '.join(known)}"
        raise CostTableError(f"{where}{name} is not an entry of a cost table; {advice}")


def _table(document: _Document) -> CostTable:
    chip = Chip(**{name: _number(entry["value"], "constants", name) for name, entry in document["constants"].items()})
    if PARTITIONS % chip.dma_engines:
        raise CostTableError(f"constants.dma_engines must divide the {PARTITIONS} partitions")
    rows = {engine: _rows(engine, document[engine]) for engine in _ENGINES}
    if chip.crowded_sbuf_share > 1:
        raise CostTableError("constants.crowded_sbuf_share must be at most 1")
    tables = _activation_tables(document["activation_tables"])
    return CostTable(document["chip"], chip, rows, tables, _ranges(document["range"]))


def _ranges(section: _Document) -> dict[str, _Document]:
    ranges = {}
    for name, row in section.items():
        ranges[name] = {
            key: _names(value, f"range.{name}.{key}") if key == "checked_ops" else _number(value, f"range.{name}", key)
            for key, value in row.items()
            if key != "source"
        }
        if row.get("low", 1) > 1 or row.get("high", 1) < 1 or row.get("factor", 1) < 1:
            raise CostTableError(f"range.{name} must have the estimate inside it")
    return ranges


def _names(value: Any, where: str) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
        raise CostTableError(f"{where} must be a list of names")
    return value


def _rows(engine: str, section: _Document) -> dict[str, _Document]:
    own = {
        op: {k: v if k == "counts" else _number(v, f"{engine}.{op}", k) for k, v in row.items() if k != "source"}
        for op, row in section.items()
    }
    defaults = own.pop("defaults", {})
    return {op: defaults | row for op, row in own.items()}


def _number(value: Any, where: str, name: str) -> Any:
    is_whole, is_divisor, least = name in _WHOLE, name.endswith(_DIVISORS), _LEAST.get(name, 0)
    is_number = type(value) is int or (type(value) is float and math.isfinite(value) and not is_whole)
    if not is_number or value < least or (is_divisor and not value):
        wanted = "a whole number" if is_whole else "a number"
        raise CostTableError(f"{where}.{name} must be {wanted} {'above' if is_divisor else 'from'} {least}: {value!r}")
    return value


def _activation_tables(section: _Document) -> dict[str, str | None]:
    tables = {name: _names(each, f"activation_tables.{name}") for name, each in section.items() if name != "source"}
    return {function: None if name == "any" else name for name, functions in tables.items() for function in functions}
