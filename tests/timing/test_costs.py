"""Cost tables: what they price, how they are versioned, and what a user's may not be."""

import gc
import inspect
import weakref
from dataclasses import replace

import numpy as np
import pytest

from tests.timing import kernels
from tests.timing.kernels import nisa, nl, tile
from trnlab import sim, timing, trace
from trnlab.backends.launches import Tally, price_traces
from trnlab.cases.result import Result
from trnlab.timing.accounts import merge_lines

BUNDLED = (timing.TABLES / "trn2.toml").read_text(encoding="utf-8")
N = 960


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "mine.toml").write_text(text, encoding="utf-8")
        return tmp_path / "mine.toml"

    return write


def block(dtype="float32", buffer=nl.sbuf, step=1, size=N):
    return tile((128, size * step), dtype, buffer)[:, ::step]


def half(**options):
    return block("bfloat16", **options)


def vector_cycles(body, target):
    """Less the cycles that every instruction adds."""
    launch = sim.run(body, target=target, arithmetic=False)
    (line,), chip = launch.estimate.lines, timing.cost_table(target).chip
    return line.busy_us * {"trn1": 1120, "trn2": 960}[target] - chip.access_cycles


VECTOR = nisa.engine.vector
DOCUMENTED = {
    "copy": (lambda: nisa.tensor_copy(block(), block(), VECTOR), N, N / 2),
    "copy from PSUM": (lambda: nisa.tensor_copy(block(), block(buffer=nl.psum), VECTOR), N, N),
    "16-bit copy": (lambda: nisa.tensor_copy(half(), half(), VECTOR), N, N / 4),
    "strided 16-bit copy": (lambda: nisa.tensor_copy(half(), half(step=2), VECTOR), N, N / 2),
    "short copy": (lambda: nisa.tensor_copy(block(size=8), block(size=8), VECTOR), 8, 4),
    "add": (lambda: nisa.tensor_tensor(block(), block(), block(), nl.add), 2 * N, N),
    "add from PSUM": (lambda: nisa.tensor_tensor(block(), block(), block(buffer=nl.psum), nl.add), N, N),
    "16-bit add": (lambda: nisa.tensor_tensor(half(), half(), half(), nl.add), N, N / 2),
    "strided 16-bit add": (lambda: nisa.tensor_tensor(half(), half(step=2), half(), nl.add), 2 * N, N),
    "packed": (lambda: nisa.scalar_tensor_tensor(half(), half(), nl.subtract, 1.0, nl.multiply, half()), N, N),
    "not packed": (lambda: nisa.scalar_tensor_tensor(half(), half(), nl.add, 1.0, nl.multiply, half()), 2 * N, N),
    "16-bit maximum": (lambda: nisa.tensor_reduce(half(size=1), nl.max, half(), 1), N / 2, N / 2),
    "16-bit minimum": (lambda: nisa.tensor_reduce(half(size=1), nl.min, half(), 1), N, N),
    "16-bit zeros": (lambda: nisa.memset(half(), 0.0, VECTOR), N / 2, N / 2),
    "16-bit ones": (lambda: nisa.memset(half(), 1.0, VECTOR), N, N),
    "predicated": (lambda: nisa.tensor_copy_predicated(block(), block(), block("uint8")), 2 * N, N),
    "reciprocal": (lambda: nisa.reciprocal(block(), block()), 8 * N, 6 * N),
    "sum": (lambda: nisa.tensor_scalar_reduce(block(), block(), nl.add, 1.0, nl.add, block(size=1)), N + 64, N + 64),
    "bn_aggr": (lambda: nisa.bn_aggr(block(size=2), block()), 13 * N / 3, 13 * N / 3),
}


@pytest.mark.parametrize("name", DOCUMENTED)
def test_a_vector_instruction_takes_its_documented_or_measured_cycles(name):
    body, *cycles = DOCUMENTED[name]
    assert [vector_cycles(body, target) for target in ("trn1", "trn2")] == pytest.approx(cycles)


def test_every_instruction_has_a_row_or_is_priced_as_a_transfer_or_a_barrier():
    priced = {op for rows in timing.cost_table("trn2").rows.values() for op in rows}
    instructions = {name for name, member in inspect.getmembers(nisa) if hasattr(member, "since")}
    assert instructions - priced == {
        *("dma_copy", "dma_transpose", "dma_compute"),
        *("sendrecv", "sendrecv_compute", "core_barrier"),
    }


def test_a_changed_cycle_count_moves_the_estimate_and_the_version(table):
    launch = sim.run(lambda: nisa.reciprocal(block(), block()))
    edited = BUNDLED.replace('"data", cycles_per_element = 6', '"data", cycles_per_element = 7')
    for text in (edited, 'chip = "trn2"\n[vector.reciprocal]\ncycles_per_element = 7'):
        slower = timing.estimate(launch.trace, costs=table(text))
        assert slower.latency_us == pytest.approx(launch.estimate.latency_us + 1)
        assert slower.model_version == timing.model_version("trn2", table(edited)) != launch.estimate.model_version


def test_words_and_layout_leave_the_version_alone(table):
    same = BUNDLED.replace("ASSUMED", "guessed").replace("value = 2400", "value = 2.4e3")
    assert timing.model_version("gen3", table(same)) == timing.model_version("trn2")


def test_a_table_is_for_one_chip(table):
    mine = timing.load_costs(table('chip = "trn1"\n[constants]\nlaunch_us = 10'))
    assert timing.estimate(sim.run(lambda: None, target="trn1").trace, mine).latency_us == 10
    assert mine.chip.tensor_mhz == 2800
    with pytest.raises(timing.CostTableError, match="is for trn1, and cannot price a launch on trn2"):
        timing.estimate(sim.run(lambda: None).trace, mine)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "must name its chip"),
        ("chip = ", "Invalid value"),
        ("[constant]", "did you mean constants"),
        ("constants = 3", "constants must be a table"),
        ("constants.lanch_us = 3", "did you mean launch_us"),
        ("constants.launch_us = { vaule = 3 }", "did you mean value"),
        ("constants.launch_us = 'fast'", "launch_us must be a number"),
        ("constants.semaphore_us = -1", "semaphore_us must be a number from 0"),
        ("constants.semaphore_us = nan", "semaphore_us must be a number"),
        ("constants.vector_mhz = 0", "vector_mhz must be a number above 0"),
        ("constants.adjacent_partitions = 0", "whole number from 1"),
        ("constants.crowded_sbuf_share = 1.5", "at most 1"),
        ("range.dma.low = 1.1", "must have the estimate inside it"),
        ("range.unchecked.checked_ops = 'memset'", "must be a list"),
        ("constants.dma_engines = 16.5", "whole number"),
        ("constants.dma_engines = 200", "must divide"),
        ("constants.dma_engines = 0", "whole number from 1"),
        ("constants.full_issue_rows = 1", "whole number from 2"),
        ("vector.reciprocal = 8", "vector.reciprocal must be a table"),
        ("vector.reciprocal.cycles_per_element = true", "must be a number"),
        ("vector.reciprocal.when_in_sbuf = 1", "not an entry"),
        ("vector.reciprocal.counts = 'src'", "must stay 'data'"),
        ("activation_tables.exp = 'exp'", "must be a list"),
    ],
)
def test_a_bad_table_is_refused_with_its_file_and_entry(table, text, said):
    with pytest.raises(timing.CostTableError, match=f"mine.toml is not a valid cost table: .*{said}"):
        timing.load_costs(table(text if "chip" in text or not text else f'chip = "trn2"\n{text}'))


@pytest.mark.parametrize("chip", ["trn1", "trn2", "trn3"])
def test_a_saved_table_loads_as_it_was_and_notes_the_source_of_what_changed(chip, tmp_path):
    bundled = timing.cost_table(chip)
    mine = replace(bundled, chip=replace(bundled.chip, launch_us=1e-5))
    timing.save_costs(mine, tmp_path / "mine.toml", source='our "lab"\n🙂')
    assert timing.load_costs(tmp_path / "mine.toml") == mine
    assert (tmp_path / "mine.toml").read_text(encoding="utf-8").count("source") == 1


def test_a_missing_table_is_named(tmp_path):
    with pytest.raises(timing.CostTableError, match=r"cannot read the cost table .*none\.toml"):
        timing.load_costs(tmp_path / "none.toml")


def test_stored_traces_give_what_the_launches_gave(tmp_path, table):
    launches = [sim.run(kernels.copy, (np.zeros((128, n), np.float32),), {"width": 64}) for n in (256, 512, 256)]
    live, again = (Result(suite="s", case="s/f", params={}, lnc=1, backend="sim", status="passed") for _ in range(2))
    tally = Tally(1, timed=True)
    for launch in launches:
        tally.add(launch)
    tally.fill(live)
    traces = [trace.from_bytes(launch.trace.to_bytes()) for launch in launches]
    pricing = price_traces(traces)
    pricing.fill(again)
    assert (again.profile, again.details) == (live.profile, live.details)
    assert again.metrics.items() < live.metrics.items()
    timeline = tally.write_timeline(tmp_path)["timeline.json"].read_bytes()
    assert pricing.write_timeline(tmp_path)["timeline.json"].read_bytes() == timeline
    later = price_traces(
        traces, table(f'chip = "trn2"\nconstants.launch_us = {launches[0].estimate.launch_us + 1}')
    ).metrics
    assert later["estimated_latency_us"] == pytest.approx(live.metrics["estimated_latency_us"] + 3)


def test_a_repeated_launch_is_priced_once_and_counted_each_time():
    launches = [sim.run(kernels.copy, (np.zeros((128, n), np.float32),), {"width": 64}) for n in (256, 512, 256)]
    tally, case = Tally(1, timed=True), Result(suite="s", case="s/f", params={}, lnc=1, backend="sim", status="passed")
    for launch in launches:
        tally.add(launch)
    tally.fill(case)
    assert ["estimate" in vars(launch) for launch in launches] == [True, True, False]
    assert case.metrics["estimated_latency_us"] == sum(launch.estimate.latency_us for launch in launches)


def test_a_missing_row_is_named():
    trn2 = timing.cost_table("trn2")
    with pytest.raises(timing.CostTableError, match=r"has no row vector\.reciprocal"):
        timing.estimate(sim.run(lambda: nisa.reciprocal(block(), block())).trace, replace(trn2, rows={"vector": {}}))


def test_an_estimate_leaves_the_garbage_collector_as_it_was():
    empty = sim.run(lambda: None).trace
    try:
        for switch, collecting in [(gc.disable, False), (gc.enable, True)]:
            switch()
            timing.estimate(empty)
            assert gc.isenabled() == collecting
    finally:
        gc.enable()


def test_the_lines_of_several_launches_add_up_by_engine_or_over_all():
    vector = timing.LineCost("k.py", 3, "f", "copy()", "tensor_copy", "vector", count=2, busy_us=1.5, bytes=10)
    lines = [vector, replace(vector, engine="scalar"), replace(vector, cores=2)]
    assert merge_lines(lines) == [replace(vector, count=4, busy_us=3, bytes=20, cores=2), lines[1]]
    assert merge_lines(lines, by_engine=False) == [replace(vector, count=6, busy_us=4.5, bytes=30, cores=2)]


def test_a_priced_and_saved_trace_is_freed_without_the_garbage_collector():
    gc.disable()
    try:
        launch = sim.run(kernels.copy, (np.zeros((128, 256), np.float32),), {"width": 64})
        Tally(1, timed=True).add(launch)
        recorded = weakref.ref(launch.trace)
        del launch
        assert recorded() is None
    finally:
        gc.enable()
