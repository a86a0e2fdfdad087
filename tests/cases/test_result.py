"""The stored form of a result, and what tells one result from another."""

import json
from pathlib import Path

import numpy as np
import pytest

from trnlab.cases.reads import Read
from trnlab.cases.result import LineGrowth, Result, Series, Step
from trnlab.cases.shapes import describe_arrays
from trnlab.cases.task import Task

STORED = {"suite": "s", "case": "abc", "params": {}, "lnc": 2, "backend": "sim", "status": "passed"}
DIGEST = "ba7816bf8f01cfea"  # how SHA-256 of "abc" begins, in FIPS 180


@pytest.mark.parametrize(
    ("stored", "method", "version", "flags"),
    [
        ({"method": "model 2.7d5e8afe"}, "estimate", "2.7d5e8afe", {"checked"}),
        ({"method": "model 2.7d5e8afe, no arithmetic"}, "estimate, no arithmetic", "2.7d5e8afe", set()),
        ({"method": "estimate", "model_version": "3.0"}, "estimate", "3.0", {"checked"}),
        ({"backend": "neuron", "method": "model of torch"}, "model of torch", "", {"checked"}),
        ({"backend": "neuron", "details": {"stops_sweep": "fault"}}, "", "", {"checked", "stops_sweep"}),
        ({"backend": "torch", "method": "model of torch"}, "model of torch", "", {"checked", "times_formula"}),
        ({"backend": "vendor", "times_formula": True}, "", "", {"checked", "times_formula"}),
        ({"backend": "vendor", "stops_sweep": True, "checked": False}, "", "", {"stops_sweep"}),
    ],
)
def test_a_stored_line_gets_the_fields_that_its_release_lacked(stored, method, version, flags):
    read = Result.model_validate_json(json.dumps(STORED | stored))
    assert (read.method, read.model_version) == (method, version)
    assert {flag for flag in ("checked", "stops_sweep", "times_formula") if getattr(read, flag)} == flags
    assert Result.model_validate_json(read.line()) == read


def test_a_line_is_of_format_1_and_names_no_local_file():
    line = Result(**STORED, artifacts={"a": Path("/private/a")}, reads=[Read(Path("/private/b"), None)]).line()
    assert (json.loads(line)["format"], line.count("\n"), "private" in line) == (1, 1, False)


def test_a_task_and_its_result_share_a_key_also_if_the_id_is_masked():
    task = Task(source="s", suite="s", case="abc", params={}, lnc=2, target="trn2", seed=0)
    plain, masked = Result(**STORED), Result(**STORED | {"case": "***", "case_digest": DIGEST})
    assert task.key == plain.key == masked.key == (DIGEST, 2)
    assert {plain.series} == {masked.series} != {Result(**STORED | {"case": "***"}).series}
    assert (task.full, task.timed) == (False, True)


def test_a_series_knows_its_suite_and_that_of_another_case():
    series = Series("s/f[path=a/b]", "sim", "trn2", 1, "estimate")
    assert series.suite == "s"
    assert series.of_case("abc") == Series("", "sim", "trn2", 1, "estimate", DIGEST)


def test_inputs_are_described_in_any_order_and_all_count_where_twelve_are_shown():
    x, ids = np.zeros((2, 3), np.float32), np.zeros(4, np.int32)
    assert describe_arrays(((ids, 5), {"x": x})) == describe_arrays([x, ids]) == "float32[2,3] int32[4]"
    twelve = " ".join(["float32[2,3]"] * 12)
    assert describe_arrays([x] * 12) == twelve
    one, other = (describe_arrays([x] * 24 + [last]) for last in (ids, ids[:1]))
    assert one.startswith(f"{twelve} and 13 more (")
    assert one != other


@pytest.mark.parametrize("figure", [np.inf, np.nan])
def test_the_figures_of_a_slowdown_are_finite(figure):
    with pytest.raises(ValueError, match="finite number"):
        Step(before=1, after=figure)
    with pytest.raises(ValueError, match="finite number"):
        LineGrowth(at="k.py:1", op="op", text="op()", count=(1, 2), bytes=(0, 0), cores=(1, 1), busy_us=(1, figure))
