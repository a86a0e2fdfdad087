"""The benchmark that scores and fits the model, on made-up rows."""

import numpy as np
import pytest

from tests.benchmarks import bench_estimate
from tests.benchmarks.bench_estimate import Row
from tests.benchmarks.latency_fit import Model
from tests.timing import kernels
from trnlab import sim
from trnlab.timing import estimate
from trnlab.timing.graph import build_graph


def copy_trace(columns, width=64):
    return sim.run(kernels.copy, (np.zeros((128, columns), np.float32),), {"width": width}, arithmetic=False).trace


def test_only_pairs_of_one_chain_that_are_well_apart_are_ranked():
    measured = {"a": ("x", 100), "b": ("x", 105), "c": ("x", 200), "d": ("y", 400), "e": ("", 50)}
    rows = [Row(name, "family", chain, "trn2", time, False) for name, (chain, time) in measured.items()]
    estimates = {"a": 110, "b": 210, "c": 160, "d": 400, "e": 35}
    assert bench_estimate.score(rows, estimates) == pytest.approx((0.2, 0.8, 1, 2))


def test_the_fit_finds_the_constant_that_made_the_rows():
    graphs = {str(columns): build_graph(copy_trace(columns)) for columns in (1024, 2048, 4096)}
    model, rows = Model(graphs), [Row(name, "copy", "", "trn2", 0, False) for name in graphs]
    rows = [row._replace(latency_us=model.latency_us(row, {"software_issue_us": 0.75})) for row in rows]
    assert model.fit(rows)["software_issue_us"] == 0.75


@pytest.mark.parametrize(("factor", "status"), [(1.1, 0), (2, 1)])
def test_the_benchmark_fails_on_a_missed_target(factor, status, tmp_path, capsys):
    trace = copy_trace(4096)
    (tmp_path / "traces").mkdir()
    trace.save(tmp_path / "traces" / "a.trace")
    time = factor * estimate(trace).latency_us
    rows = [f"{row},copy,,trn2,{time},mean" for row in ("a,A,current", "b,B,beta2", "c,C,current", "d,A,legacy")]
    header = "id,grade,api,family,chain,chip,latency_us,what_was_measured"
    (tmp_path / "hardware-latencies.csv").write_text("\n".join([header, *rows]))
    assert bench_estimate.main(["--data", str(tmp_path)]) == status
    assert "1 of 2 eligible rows" in capsys.readouterr().out
