"""The time that a device's profile gives each source line, from the Parquet tables of `neuron-explorer`."""

from __future__ import annotations

import json
import re
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from trnlab.backends.neuron import profile
from trnlab.backends.neuron.workbench import Workbench
from trnlab.timing import LineCost
from trnlab.trace import Site
from trnlab.trace.statements import Statement, read_statements

NO_LINE = Site("", 0)
WAITS = "EVENT_SEMAPHORE"
INSTRUCTION_FIELDS = (
    "engine",
    "opcode",
    "start_ts",
    "end_ts",
    "pcore_idx",
    "dma_trigger_start_ts",
    "dma_trigger_end_ts",
    "hbm_read_bytes",
    "hbm_write_bytes",
    "nki_source_location",
    "bir_debug_info_source_location",
    "kernel_instruction_name",
)
_LOCATION = re.compile(r"([^\[\]\"',;\n]+?):(\d+)")

Row = dict[str, Any]


class Measured(NamedTuple):
    """What one line put on one engine in one run. The file is named as it was on the machine that compiled it."""

    site: Site
    engine: str
    opcodes: frozenset[str]
    instructions: int
    busy_us: float
    bytes: int
    cores: int


def read(bench: Workbench, neff: Path, ntff: Path) -> list[Measured]:
    """Empty where the SDK names no line."""
    tables = neff.parent / "tables"
    # Without --ingest-only, Parquet output starts a server.
    options = ["--output-format=parquet", f"--output-file={tables}", "--ingest-only"]
    try:
        if profile.view(bench, ["-n", neff, "-s", ntff, *options], neff.parent):
            _note_columns(bench, tables)
            return measure(tables)
        problem = f"see {neff.parent.name}/{profile.LOG_NAME}"
    except (OSError, ValueError, LookupError, TypeError) as error:
        problem = f"its tables are not as documented ({error!r})"
    finally:
        shutil.rmtree(tables, ignore_errors=True)
    bench.warnings.append(f"neuron-explorer gave no time by source line: {problem}")
    return []


def _note_columns(bench: Workbench, tables: Path) -> None:
    """No real profile has been seen, so the names in one are worth keeping."""
    columns = {file.name: _open(file).schema_arrow.names for file in sorted(tables.rglob("*.parquet"))}
    if columns:
        tables.with_name("columns.json").write_text(json.dumps(columns))
        bench.keep(tables.with_name("columns.json"))


def measure(tables: Path) -> list[Measured]:
    named = {
        row["kernel_instruction_name"]: Site(row["file_path"], row["line_number"])
        for row in _rows(tables, "KernelInstructions", ("kernel_instruction_name", "file_path", "line_number"))
        if row.get("file_path") and row.get("line_number")
    }
    spans: dict[tuple[Site, str], dict[int, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
    opcodes: dict[tuple[Site, str], set[str]] = defaultdict(set)
    moved: dict[tuple[Site, str], int] = defaultdict(int)
    for row in _rows(tables, "Instruction", INSTRUCTION_FIELDS):
        if row["opcode"].upper().startswith(WAITS):
            continue
        site = (
            _first_location(row.get("nki_source_location"))
            or named.get(row.get("kernel_instruction_name"))
            or _first_location(row.get("bir_debug_info_source_location"))
            or NO_LINE
        )
        if row.get("dma_trigger_end_ts"):  # the instruction itself only issues the transfer
            key, span = (site, "dma"), (row["dma_trigger_start_ts"], row["dma_trigger_end_ts"])
        else:
            key, span = (site, row["engine"].lower()), (row["start_ts"], row["end_ts"])
        spans[key][row.get("pcore_idx") or 0].append(span)
        opcodes[key].add(row["opcode"])
        moved[key] += (row.get("hbm_read_bytes") or 0) + (row.get("hbm_write_bytes") or 0)
    if all(site == NO_LINE for site, _ in spans):
        return []
    return [
        Measured(
            *key,
            frozenset(opcodes[key]),
            sum(map(len, cores.values())),
            max(map(_covered_ns, cores.values())) / 1000,
            moved[key],
            len(cores),
        )
        for key, cores in spans.items()
    ]


def as_profile(measured: Iterable[Measured], files: Collection[str]) -> list[LineCost]:
    """Add up the lines of a case's launches, busiest first. `files` are the kernels' own, on this machine."""
    groups: dict[tuple[Site, str], list[Measured]] = defaultdict(list)
    for line in measured:
        file = _local(line.site.file, files)
        groups[Site(file, line.site.line) if file else NO_LINE, line.engine].append(line)
    statements = read_statements(site for site, _ in groups if site != NO_LINE)
    costs = [
        LineCost(
            *site,
            *statements.get(site, Statement()),
            op=" ".join(sorted(set().union(*(line.opcodes for line in lines)))),
            engine=engine,
            count=sum(line.instructions for line in lines),
            busy_us=sum(line.busy_us for line in lines),
            bytes=sum(line.bytes for line in lines),
            cores=max(line.cores for line in lines),
        )
        for (site, engine), lines in groups.items()
    ]
    return sorted(costs, key=lambda cost: -cost.busy_us)


def _rows(tables: Path, name: str, fields: Sequence[str]) -> Iterator[Row]:
    """A large table is split over numbered files, an empty one is absent, and so is a field that is not filled."""
    for file in sorted([*tables.rglob(f"{name}.parquet"), *tables.rglob(f"{name}_[0-9]*.parquet")]):
        table = _open(file)
        present = [field for field in fields if field in table.schema_arrow.names]
        for batch in table.iter_batches(columns=present, use_threads=False):
            yield from batch.to_pylist()


def _open(file: Path) -> Any:
    from pyarrow import parquet  # slow to import

    return parquet.ParquetFile(file)


def _first_location(field: str | list[str] | None) -> Site | None:
    """A fused instruction lists several."""
    found = _LOCATION.search(",".join(field) if isinstance(field, list) else field or "")
    return Site(found[1].strip(), int(found[2])) if found else None


def _covered_ns(spans: list[tuple[int, int]]) -> int:
    """Instructions overlap, even on one engine."""
    total, reached = 0, min(spans)[0]
    for start, end in sorted(spans):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total


def _local(named: str, files: Collection[str]) -> str:
    """The one file whose path ends most like this one, since a cached NEFF may come from another machine."""

    def shared_parts(file: str) -> int:
        pairs = zip(reversed(PurePath(file).parts), reversed(PurePath(named).parts), strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

    scores = {file: shared_parts(file) for file in files}
    best = [file for file, score in scores.items() if score and score == max(scores.values())]
    return best[0] if len(best) == 1 else ""
