"""A sweep's index: the little that the gate needs of each result, and where the whole result is."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import astuple
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from trnlab.cases.result import DEVICE_LATENCY, Result, Series, Status
from trnlab.gate import Point
from trnlab.tracking import layout

_FORMAT_1_FIELDS = Point._fields[:6]


class Row(NamedTuple):
    key: str
    offset: int
    """Of the result's line."""
    series: Series
    point: str
    """As JSON, since most rows are never looked at."""


def write(results: Path, index: Path) -> None:
    """A line with the point's field names, then one per result: series key, byte offset, series and point."""
    with index.open("w", encoding="utf-8") as file:
        file.write(json.dumps(Point._fields) + "\n")
        for row in _rows_of_results(results, layout.FORMAT):
            file.write(f"{row.key}\t{row.offset}\t{json.dumps(astuple(row.series))}\t{row.point}\n")


def head(case: str) -> str:
    """How a row's series starts, which is enough to pass over the row without parsing it."""
    return json.dumps([case, ""]).partition('", "')[0]


def read(index: Path, results: Callable[[], Path], run_format: int, wanted: Callable[[str], bool]) -> Iterator[Row]:
    """The rows whose `head` is wanted. An index with unknown fields is passed over for the results themselves."""
    with index.open(encoding="utf-8") as file:
        fields = tuple(json.loads(file.readline()))
        lacks_host_time = fields == _FORMAT_1_FIELDS and f'"{DEVICE_LATENCY}"' in index.read_text(encoding="utf-8")
        if lacks_host_time or fields not in (Point._fields, _FORMAT_1_FIELDS):
            yield from (row for row in _rows_of_results(results(), run_format) if wanted(head(row.series.case)))
            return
        for line in file:
            key, offset, text, point = line.split("\t")
            if not wanted(text[: text.index('", "')]):
                continue
            series, model_version = _series(text)
            if fields == _FORMAT_1_FIELDS:
                point = json.dumps([*json.loads(point), model_version, "", "", [], {}, [], [], {}, 0])
            yield Row(key, int(offset), series, point)


@lru_cache(maxsize=1 << 14)
def _series(text: str) -> tuple[Series, str]:
    """With the model's version, if format 1 had it in the method."""
    case, backend, machine, lnc, method, *digest = json.loads(text)
    setup = {"backend": backend, "machine": machine, "lnc": lnc, "method": method}
    blank = Result(suite="", case=case, case_digest="".join(digest), params={}, status=Status.PASSED, **setup)
    return blank.series, blank.model_version


def _rows_of_results(results: Path, run_format: int) -> Iterator[Row]:
    offset = 0
    with results.open("rb") as file:
        for line in file:
            result = Result.model_validate_json(line)
            yield Row(layout.stored_key(result, run_format), offset, result.series, json.dumps(Point.of(result)))
            offset += len(line)
