"""The benchmark that traces, fits and scores, on a made-up table and repository."""

import csv
import json
import subprocess

import pytest

from tests.benchmarks import bench_estimate
from tests.benchmarks.published import scores
from tests.benchmarks.published.rows import Row, read_rows
from tests.benchmarks.published.tracing import trace_of
from trnlab.timing import estimate

SCRIPT = """import nki
import nki.language as nl
import torch_xla
COPIES = 1
def copy(x, width):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    for start in range(0, COPIES * width, width):
        nl.store(out[:, start : start + width], nl.load(x[:, start : start + width]))
    return out
copy = torch_xla.timed(copy)
"""


def rows_of(times):
    return [Row(name, name[0], chain, "trn2", time, False, {}) for name, (chain, time) in times.items()]


def test_pairs_of_one_chain_are_ranked_if_well_apart_and_are_ties_if_close():
    rows = rows_of({"a": ("x", 100), "b": ("x", 102), "c": ("x", 200), "d": ("y", 400), "e": ("", 50)})
    found = scores.score(rows, {"a": 110, "b": 220, "c": 160, "d": 400, "e": 35})
    assert found == pytest.approx((0.2, 220 / 102 - 1, 1, 2, 1, 1, 1))


def test_a_range_holds_the_middle_four_fifths_and_one_family_alone_cannot_narrow_it():
    ratios = {f"{'ab'[n % 2]}{n}": 0.805 + n / 50 for n in range(21)} | {"c": 1.0}
    rows, bounds = rows_of(dict.fromkeys(ratios, ("", 1))), dict.fromkeys(ratios, "dma") | {"c": "waits"}
    found = scores.ranges(rows, ratios, bounds)
    assert found == {"dma": (0.84, 1.17), "waits": (0.84, 1.17)}


@pytest.fixture
def write_table(tmp_path):
    (clone := tmp_path / "kernels").mkdir()
    (clone / "copy_script.py").write_text(SCRIPT)
    git = ["git", "-C", clone, "-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "-m", "Add"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    (clone / "copy_script.py").write_text("raise SystemExit")  # the row's commit counts, and not the work tree

    def write(*changes):
        inputs = {"x": {"shape": [128, 4096], "dtype": "bfloat16"}, "width": 64, "module_constants": {"COPIES": 32}}
        row = {
            "family": "matmul",
            "chain": "",
            "chip": "trn2",
            "lnc": 1,
            "grade": "A",
            "api": "current",
            "counters": "",
        }
        row |= {"repo": "someone/kernels", "commit": "HEAD", "path": "copy_script.py", "function": "copy"}
        row |= {"inputs": json.dumps(inputs), "id": "a", "latency_us": 50, "what_was_measured": "mean"}
        with (tmp_path / "hardware-latencies.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, row)
            writer.writeheader()
            writer.writerows(row | change for change in changes)

    return write


@pytest.mark.parametrize(("factor", "status"), [(1.02, 0), (2, 1)])
def test_the_benchmark_traces_a_rows_kernel_and_fails_on_a_missed_target(factor, status, write_table, tmp_path, capsys):
    write_table({})
    trace = trace_of(read_rows(tmp_path)[0], tmp_path, tmp_path / "traces")
    assert len(trace.instructions) == 64
    time = factor * estimate(trace).latency_us
    write_table({"latency_us": time}, {"id": "c", "grade": "C"}, {"id": "d", "api": "legacy"})
    assert bench_estimate.main(["--data", str(tmp_path), "--cache", str(tmp_path / "traces")]) == status
    assert "1 of 1 rows were traced" in capsys.readouterr().out


def test_a_row_that_cannot_be_traced_is_named_and_fails_the_benchmark(write_table, tmp_path, capsys):
    write_table({"repo": "someone/absent"})
    assert bench_estimate.main(["--data", str(tmp_path), "--repositories", str(tmp_path)]) == 1
    assert "should be a clone of someone/absent" in capsys.readouterr().out
