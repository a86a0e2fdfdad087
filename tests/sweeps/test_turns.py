"""A measured slowdown from end to end: on the stand-in SDK, whose times are made up, and with torch on this CPU."""

import json
from dataclasses import astuple

import numpy as np
import pytest

from tests.gate.results import measured
from trnlab.backends.neuron import turns
from trnlab.cases.task import BaselineNeffs
from trnlab.gate import Point
from trnlab.tracking import index

FORMULA = """\
import time

import trnlab

PAUSE_S = 0.001


def paused(x):
    time.sleep(PAUSE_S)
    return x * 3


@trnlab.sweep()
def scale(rng):
    x = rng.standard_normal((4, 8)).astype("float32")
    return trnlab.Case(kernel=abs, args=(x,), reference=lambda x: x * 3, torch_reference=paused, warmup=0, iterations=5)
"""


def device(repo, *arguments):
    outcome = repo.trnlab("device", "--lnc", 1, "--jobs", 1, "--results", "results.jsonl", *arguments)
    return outcome, {verdict["metric"]: verdict for verdict in outcome.results[0]["verdicts"]}


def test_a_kernel_is_held_against_the_stored_neff_from_its_second_run(repo, sdk):
    repo.edit("kern.py", "2048", "64")
    repo.edit("mine.py", "cols=[2048]", "cols=[64]")
    repo.commit()
    sdk.set(lines=True)
    assert device(repo)[0].status == 0

    repo.edit("kern.py", "64", "16")
    sdk.set(device_us=18.0, neff_factor=1.05)  # a faster machine hides the slower kernel
    outcome, verdicts = device(repo)
    assert outcome.status == 1, outcome.output
    slower = verdicts["device_latency"]
    assert (slower["outcome"], slower["change_pct"]) == ("regressed", pytest.approx(5, abs=0.1))
    assert slower["causes"][0].startswith(f"{repo.site('kern.py', 'src=x[')} dma_copy: 1 -> 4 transfers")
    assert f"measured by line: {repo.site('kern.py', 'src=x[')}" in outcome.output
    assert verdicts["host_latency"]["outcome"] == "unchanged"
    in_turns = sdk.events("load")[-2 * turns.PAIRS :]
    assert len({(event["pid"], event["core"]) for event in in_turns}) == 1


def test_a_formula_is_held_against_its_own_source_from_the_store(repo):
    pytest.importorskip("torch")
    repo.write("mine.py", FORMULA)  # never committed
    on_cpu = "--backend", "torch", "--torch-device", "cpu"
    assert device(repo, *on_cpu)[0].status == 0
    repo.edit("mine.py", "0.001", "0.004")
    outcome, verdicts = device(repo, *on_cpu)
    assert outcome.status == 1, outcome.output
    assert "turns with the baseline's formula" in verdicts["host_latency"]["message"]
    assert min(outcome.results[0]["pairs"]["host_latency"]["baseline"]) < verdicts["host_latency"]["value"]


def fed(kernel, **inputs):
    return turns._Fed(turns.describe(kernel, f"{kernel}.neff", inputs, []), None, inputs)


def feed(tmp_path, then, now):
    baseline = BaselineNeffs(launches=[each.launch for each in then], files={each.launch.neff: b"-" for each in then})
    return [each.inputs for each in turns._feed(baseline, now, tmp_path)]


def test_the_baselines_launches_get_the_cases_own_inputs_after_a_rename_and_a_fusion(tmp_path):
    table, ids, between = np.ones((8, 4), "float32"), np.arange(3, dtype="int32"), np.ones((3, 4), "float32")
    then = [fed("gather", table=table * 0, ids=ids * 0), fed("pool", rows=between * 7)]
    gather, pool = feed(tmp_path, then, [fed("fused", weights=table, indices=ids)])
    assert gather["table"] is table
    assert gather["ids"] is ids
    assert (pool["rows"].shape, pool["rows"].dtype) == ((3, 4), "float32")


def test_indices_are_never_made_up(tmp_path):
    with pytest.raises(turns._Unfed, match="nothing to give gather as ids"):
        feed(tmp_path, [fed("gather", ids=np.arange(3, dtype="int32"))], [fed("gather", x=np.ones(3, "float32"))])


def test_a_device_sweep_of_format_1_is_a_baseline_for_host_time_too(tmp_path):
    result = measured(samples={"device_latency": [20], "host_latency": [60]})
    (results := tmp_path / "results.jsonl").write_text(result.line())
    point = ["passed", {"device_latency": 20}, "", {}, [], None]
    lines = [json.dumps(Point._fields[:6]), f"key\t0\t{json.dumps(astuple(result.series)[:5])}\t{json.dumps(point)}"]
    (old := tmp_path / "index.jsonl").write_text("\n".join(lines))
    (row,) = index.read(old, lambda: results, 1, bool)
    assert Point(*json.loads(row.point)).values == {"device_latency": 20, "host_latency": 60}
