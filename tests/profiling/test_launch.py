"""The critical path, idle time and memory of one launch."""

import linecache

import numpy as np
import pytest

from tests.profiling.twins import TWINS, load, nisa, nki, nl, output, tile
from trnlab import sim, trace
from trnlab.profiling import profile
from trnlab.timing import cost_table


def profiled(kernel, *shapes, lnc=1, **switches):
    arrays = [np.zeros(shape, np.float32) for shape in shapes]
    launch = sim.run(kernel, arrays, switches, lnc=lnc, arithmetic=False)
    assert launch.errors == []
    return profile(launch.trace, advice=False)


def of_twin(name, fixed=False):
    twin = TWINS[name]
    return profiled(twin.kernel, *twin.shapes, lnc=twin.lnc, fixed=fixed, **twin.switches)


def text(entry):
    return linecache.getline(entry.file, entry.line)


def longest_wait(found, engine, core=0):
    (track,) = [track for track in found.tracks if (track.core, track.engine) == (core, engine)]
    return next(idle for idle in track.idle if idle.cause != "done")


def work(block, times):
    for _ in range(times):
        nisa.reciprocal(block, block)


@nki.jit
def two_calls(x):
    out, block = output(x.shape), load(x)
    work(block, 1)
    work(block, 3)
    nisa.dma_copy(dst=out, src=block)
    return out


@nki.jit
def exchange(x):
    out, block, theirs = output((2, *x.shape)), load(x), tile(x.shape)
    work(block, 1 + 9 * nl.program_id(0))
    other = 1 - nl.program_id(0)
    nisa.sendrecv(src=block, dst=theirs, send_to_rank=other, recv_from_rank=other, pipe_id=0)
    nisa.activation(theirs, nl.exp, theirs)
    nisa.dma_copy(dst=out[nl.program_id(0)], src=theirs)
    return out


@nki.jit
def table_first(x):
    out, block = output(x.shape), tile(x.shape)
    nisa.memset(block, 1.0)
    nisa.activation(block, nl.exp, block)
    nisa.dma_copy(dst=out, src=block)
    return out


@nki.jit
def device_loop(x):
    out, block = output(x.shape), load(x)
    for _ in nl.dynamic_range(8):
        work(block, 1)
    nisa.dma_copy(dst=out, src=block)
    return out


LAUNCHES = {
    "helpers": lambda: profiled(two_calls, (128, 512)),
    "two cores": lambda: profiled(exchange, (128, 512), lnc=2),
    "activation table": lambda: profiled(table_first, (128, 8)),
    "device loop": lambda: profiled(device_loop, (128, 64)),
    "spills": lambda: of_twin("spills-all_loads_first"),
    "placed": lambda: of_twin("too-little-buffering-one_buffer-placed=True"),
    "shared HBM": lambda: of_twin("idle-second-core-one_core-second=repeats"),
}


@pytest.mark.parametrize("make", LAUNCHES.values(), ids=LAUNCHES)
def test_the_path_and_each_engine_add_up_to_the_latency(make):
    found = make()
    body_us = pytest.approx(found.latency_us - found.launch_us)
    times = [line.us for line in found.critical_path]
    assert (sum(times), times) == (body_us, sorted(times, reverse=True))
    for line in found.critical_path:
        assert [sum(line.parts.values()), sum(call.us for call in line.calls)] == pytest.approx([line.us] * 2)
    moments = np.linspace(0, found.latency_us - found.launch_us, 20_000, endpoint=False)
    for track in found.tracks:
        busy = np.zeros(len(moments), bool)
        for span in (span for span in found.estimate.timeline if span[:2] == (track.core, track.engine)):
            start = span.start_us - found.launch_us
            busy[slice(*moments.searchsorted([start, start + span.duration_us]))] = True
        assert track.busy_us == pytest.approx(busy.mean() * body_us.expected, abs=body_us.expected / 500)
        assert track.busy_us + sum(idle.us for idle in track.idle) == body_us


def test_a_helpers_time_is_split_by_its_callers():
    line = profiled(two_calls, (128, 512)).critical_path[0]
    chip = cost_table("trn2").chip
    assert (line.text, line.function) == ("nisa.reciprocal(block, block)", "work")
    cycles = cost_table("trn2").row("vector", "reciprocal")["cycles_per_element"] * 512 + chip.access_cycles
    assert line.parts["vector"] == pytest.approx(4 * cycles / chip.vector_mhz)
    assert [text(call.stack[0]).strip() for call in line.calls] == ["work(block, 3)", "work(block, 1)"]
    assert line.calls[0].us == pytest.approx(3 * line.calls[1].us, rel=0.05)


@pytest.mark.parametrize(
    ("make", "engine", "cause", "line"),
    [
        (LAUNCHES["helpers"], "dma", "data", "reciprocal"),
        (LAUNCHES["placed"], "scalar", "buffer", "dma_copy(dst=block"),
        (
            lambda: of_twin("descriptor-generation-descriptors_for_converting_loads"),
            "tensor",
            "descriptors",
            "dma_copy",
        ),
        (lambda: of_twin("descriptor-generation-descriptors_for_converting_loads"), "dma", "descriptors", "dma_copy"),
        (LAUNCHES["two cores"], "scalar", "other core", "sendrecv"),
        (LAUNCHES["device loop"], "vector", "device loop", "dynamic_range"),
        (LAUNCHES["activation table"], "scalar", "activation table", ""),
    ],
)
def test_idle_time_has_its_cause_and_its_line(make, engine, cause, line):
    idle = longest_wait(make(), engine)
    assert idle.cause == cause
    assert line in text(idle)


@pytest.mark.parametrize(
    ("make", "waits_on"),
    [
        (LAUNCHES["activation table"], "the launch"),
        (LAUNCHES["placed"], "free buffers"),
        (LAUNCHES["device loop"], "device loops"),
        (lambda: of_twin("column-store-row_sums"), "DMAs"),
        (lambda: of_twin("fuse-instructions-scale_first-last=activation"), "dependencies"),
        (lambda: of_twin("too-little-buffering-one_buffer-placed=False", fixed=True), ""),
        (lambda: of_twin("descriptor-generation-descriptors_from_gpsimd"), ""),
    ],
)
def test_a_launch_is_latency_bound_only_where_no_engine_is_busy(make, waits_on):
    assert make().estimate.waits_on == waits_on


def test_what_the_kernel_needs_stands_apart_from_the_estimates_buffering():
    (sbuf,) = of_twin("too-little-buffering-one_buffer-placed=False", fixed=True).memories
    (group,) = sbuf.tiles
    assert (sbuf.needed_bytes, group.needed, group.bytes_each) == (4096, 1, 4096)
    assert sbuf.buffered_bytes == group.buffered * 4096 > 2 * 4096
    assert "block = tile(" in text(group.caller)
    assert (sbuf.levels[-1], max(level for _, level in sbuf.over_time(3))) == (0, sbuf.buffered_bytes)


def test_tiles_that_share_an_address_count_once():
    (sbuf,) = of_twin("too-little-buffering-one_buffer-placed=True", fixed=True).memories
    assert (sbuf.needed_bytes, sbuf.placed_bytes, sbuf.buffered_bytes) == (4096, 8192, 8192)


def test_the_tiles_that_spill_are_named_with_the_bytes_that_they_move():
    slow, fixed = of_twin("spills-all_loads_first"), of_twin("spills-all_loads_first", fixed=True)
    (sbuf,) = slow.memories
    assert sbuf.needed_bytes > sbuf.capacity_bytes >= sbuf.buffered_bytes
    (group,) = [group for group in sbuf.tiles if group.spilled_bytes]
    assert "blocks[number] =" in text(group.caller)
    assert 128 * group.spilled_bytes == slow.estimate.hbm_bytes - fixed.estimate.hbm_bytes
    assert any(idle.cause == "spill" for track in slow.tracks for idle in track.idle)


def test_a_saved_trace_has_the_same_profile():
    live = TWINS["repeated-loads-tiled_matmul"].launch(fixed=False).trace
    assert profile(trace.from_bytes(live.to_bytes())) == profile(live)


def test_a_launch_that_stopped_has_no_profile():
    with pytest.raises(ValueError, match="stopped before its end"):
        profile(sim.run(nki.jit(lambda x: 1 / 0), [np.zeros(1, np.float32)]).trace)
