"""Each rule finds its line, promises what its fix gains, and keeps quiet where the fix cannot be made."""

import linecache
from pathlib import Path

import numpy as np
import pytest

from tests.profiling.twins import TWINS, evict, load, nisa, nki, nl, output, tile
from trnlab import sim
from trnlab.profiling import profile
from trnlab.profiling.advice import search
from trnlab.profiling.advice.rules import RULES


def tip_for(rule, found):
    return next((tip for tip in found.advice if tip.rule == rule), None)


@pytest.mark.parametrize("twin", TWINS.values(), ids=TWINS)
def test_the_promised_gain_is_within_30_percent_of_what_the_fix_gains(twin):
    slow, fixed = twin.launch(fixed=False), twin.launch(fixed=True)
    expected = np.asarray(slow.outputs, np.float32)
    np.testing.assert_allclose(
        np.asarray(fixed.outputs, np.float32), expected, atol=0.02 * np.median(abs(expected)), rtol=0.05
    )
    tip = tip_for(twin.rule, profile(slow.trace))
    assert any(linecache.getline(frame.file, frame.line).endswith("# here\n") for frame in tip.stack)
    assert tip.gain_us == pytest.approx(slow.estimate.latency_us - fixed.estimate.latency_us, rel=0.3)
    again = tip_for(twin.rule, profile(fixed.trace))
    assert again is None or again.gain_us < twin.gain_left * tip.gain_us


def test_every_rule_has_a_twin():
    assert {twin.rule for twin in TWINS.values()} == set(RULES)


def scan_over_columns(x):
    """Each block needs the one before, so a second core cannot take half of them."""
    out, total = output(x.shape), load(x[:, :512])
    for start in range(0, 4096, 512):
        before, total = total, tile((128, 512))
        nisa.tensor_tensor(total, before, load(x[:, start : start + 512]), nl.add)
        nisa.dma_copy(dst=out[:, start : start + 512], src=total)
    return out


def dependent_short_tiles(x):
    out, block = output((32, 1024)), load(x[:32, :1024])
    for _ in range(16):
        nisa.reciprocal(block, block)
    nisa.dma_copy(dst=out, src=block)
    return out


def ragged_edge(x):
    out = output((160, 4096))
    for row, rows in ((0, 128), (128, 32)):
        for start in range(0, 4096, 1024):
            block = load(x[:rows, start : start + 1024])
            nisa.reciprocal(block, block)
            nisa.dma_copy(dst=out[row : row + rows, start : start + 1024], src=block)
    return out


def attention_heads_of_64(x):
    """Each product has its own result, so the 64 rows that it contracts cannot be joined with another's."""
    out = output((128, 4096))
    for start in range(0, 4096, 512):
        block, scores = load(x[:64, start : start + 512]), tile((128, 512), buffer=nl.psum)
        nisa.nc_matmul(scores, block[:, :128], block)
        nisa.dma_copy(dst=out[:, start : start + 512], src=evict(scores))
    return out


def changed_between_loads(x):
    out = output((128, 4096))
    nisa.dma_copy(dst=out, src=x)
    for _ in range(8):
        block = load(out)
        nisa.tensor_scalar(block, block, nl.add, 1.0)
        nisa.dma_copy(dst=out, src=block)
    return out


def no_room_to_keep(x):
    out, large = output((128, 4096)), tile((128, 44 * 1024))
    nisa.memset(large, 1.0)
    for _ in range(8):
        nisa.tensor_tensor(large[:, :4096], large[:, :4096], load(x), nl.add)
    nisa.dma_copy(dst=out, src=large[:, :4096])
    return out


def layout_change_through_hbm(x):
    out, between = output((64, 8192)), tile(x.shape, buffer=nl.private_hbm)
    nisa.dma_copy(dst=between, src=load(x))
    nisa.dma_copy(dst=out, src=load(between.reshape((64, 8192))))
    return out


def running_sum_in_one_tile(x):
    out, total = output((128, 512)), load(x[:, :512])
    for start in range(512, 4096, 512):
        nisa.tensor_tensor(total, total, load(x[:, start : start + 512]), nl.multiply)
        nisa.activation(total, nl.tanh, total)
    nisa.dma_copy(dst=out, src=total)
    return out


def result_with_two_readers(x):
    out, block = output(x.shape), load(x)
    for _ in range(4):
        scaled, curved = tile(x.shape), tile(x.shape)
        nisa.tensor_scalar(scaled, block, nl.multiply, 0.5)
        nisa.activation(curved, nl.tanh, scaled)
        nisa.tensor_tensor(block, curved, scaled, nl.add)
    nisa.dma_copy(dst=out, src=block)
    return out


def recurrence_over_columns(x):
    out, block = output((128, 256)), load(x[:, :256])
    for column in range(1, 256):
        nisa.activation(block[:, column : column + 1], nl.tanh, block[:, column - 1 : column])
    nisa.dma_copy(dst=out, src=block)
    return out


def exact_sum_over_partitions(x):
    out, ones, block = output((128, 4096)), tile((128, 128)), load(x)
    nisa.memset(ones, 1.0)
    for start in range(0, 4096, 512):
        total = tile((128, 512), buffer=nl.psum)
        for _ in range(4):
            nisa.nc_matmul(total, ones, block[:, start : start + 512])
        nisa.dma_copy(dst=out[:, start : start + 512], src=evict(total))
    return out


def rows_chosen_by_data(x):
    out, table = output((128, 512)), x.reshape((8192, 64))
    for start in range(0, 512, 64):
        rows, block = tile((128, 1), nl.int32), tile((128, 64))
        nisa.iota(rows, [[0, 1]], offset=start, channel_multiplier=3)
        nisa.dma_copy(dst=block, src=table.ap([[64, 128], [1, 64]], vector_offset=rows, indirect_dim=0))  # gather
        nisa.dma_copy(dst=out[:, start : start + 64], src=block)
    return out


@pytest.mark.parametrize(
    ("rule", "kernel"),
    [
        ("idle-second-core", scan_over_columns),
        ("half-empty-partitions", dependent_short_tiles),
        ("half-empty-partitions", ragged_edge),
        ("half-empty-partitions", attention_heads_of_64),
        ("repeated-loads", changed_between_loads),
        ("repeated-loads", no_room_to_keep),
        ("hbm-round-trip", layout_change_through_hbm),
        ("too-little-buffering", running_sum_in_one_tile),
        ("fuse-instructions", result_with_two_readers),
        ("small-instructions", recurrence_over_columns),
        ("float32-matmul", exact_sum_over_partitions),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_no_tip_for_a_cost_that_cannot_be_removed(rule, kernel):
    assert tip_for(rule, profile(traced(kernel), lnc=2)) is None


def traced(kernel):
    launch = sim.run(nki.jit(kernel), [np.zeros((128, 4096), np.float32)], arithmetic=False)
    assert launch.errors == []
    return launch.trace


def test_a_tip_describes_the_whole_tiles_and_not_the_ragged_edge():
    def kernel(x):
        out = output((512, 428))
        for start in range(0, 428, 128):
            for row in range(0, 512, 128):
                place = slice(row, row + 128), slice(start, min(start + 128, 428))
                nisa.dma_copy(dst=out[place], src=load(x[place]))
        return out

    trace = sim.run(nki.jit(kernel), [np.zeros((512, 428), np.float32)]).trace
    assert "only 512 B per partition" in tip_for("small-dmas", profile(trace)).message


def test_a_gather_gets_no_tip():
    tips = profile(traced(rows_chosen_by_data)).advice
    sites = [site for tip in tips for site in ((tip.file, tip.line), *tip.also)]
    assert sites
    assert not any("# gather" in linecache.getline(*site) for site in sites)


def test_a_second_core_is_advised_only_where_there_is_one():
    trace = traced(ragged_edge)
    assert tip_for("idle-second-core", profile(trace)) is None
    assert "launch the kernel on both cores" in tip_for("idle-second-core", profile(trace, lnc=2)).message


def test_a_long_trace_says_which_rules_were_not_tried(monkeypatch):
    trace = TWINS["repeated-loads-tiled_matmul"].launch(fixed=False).trace
    rules = {tip.rule for tip in profile(trace).advice}
    monkeypatch.setattr(search, "_INSTRUCTIONS_TO_SCHEDULE", 0)
    monkeypatch.setattr(search, "_LEAST_TRIALS", 1)
    found = profile(trace)
    assert len(found.advice) <= 1 < len(rules)
    assert rules <= {*found.untried, *(tip.rule for tip in found.advice)}


def test_the_manual_has_every_rule():
    manual = (Path(__file__).parents[2] / "docs/profile.md").read_text(encoding="utf-8")
    assert [rule for rule in RULES if f"| `{rule}` |" not in manual] == []
