"""The simulator's public functions."""

import gc
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest
import torch

from trnlab import sim
from trnlab.sim import nki

nisa, nl = nki.isa, nki.language
X = np.arange(6, dtype=np.float32).reshape(2, 3)


@nki.jit
def add_core_count(x):
    """Adds the number of cores to each core's row."""
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    for row in range(nl.program_id(0), 2, nl.num_programs(0)):
        nl.store(out[row : row + 1], nl.add(nl.load(x[row : row + 1]), nl.num_programs(0)))
    return out


@nki.jit
def increment(x, then=None):
    nl.store(x, nl.add(nl.load(x), 1.0))
    if then:
        then()
    return x


def test_the_launch_grid_wins_over_the_environment(monkeypatch):
    monkeypatch.setenv("NEURON_LOGICAL_NC_CONFIG", "2")
    assert (add_core_count(X)[1, 0], add_core_count[1](X)[1, 0], nki.simulate(add_core_count[2])(X)[1, 0]) == (5, 4, 5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32])
def test_torch_tensors_come_back_as_torch_tensors(dtype):
    x = torch.arange(6).reshape(3, 2).to(dtype).T
    torch.testing.assert_close(add_core_count[1](x), x + 1, atol=0, rtol=0)


@pytest.mark.parametrize("lnc", [1, 2])
def test_a_written_argument_changes_once_and_only_if_the_kernel_finishes(lnc):
    x = X.copy()
    assert sim.run(increment, (x, lambda: 1 / 0), lnc=lnc).outputs is None
    np.testing.assert_array_equal(x, X)
    launch = sim.run(increment, (x,), lnc=lnc)
    np.testing.assert_array_equal(x, X + 1)
    assert [f.rule for f in launch.findings] == ["update-on-both-cores", "no-program-id"] * (lnc - 1)


def test_an_exception_is_a_finding_for_run_and_itself_for_a_call():
    def divide():
        return 1 / 0

    (error,) = sim.run(increment, (X.copy(), divide)).errors
    assert (error.kind, error.file, error.line) == ("kernel-exception", __file__, divide.__code__.co_firstlineno + 1)
    with pytest.raises(ZeroDivisionError):
        increment(X.copy(), divide)


@pytest.mark.parametrize(("function", "args"), [(np.reshape, (range(3), (2, 2))), (statistics.mean, ((),))])
def test_an_exception_inside_a_library_is_blamed_on_the_kernels_call(function, args):
    def kernel():
        function(*args)

    (error,) = sim.run(kernel).errors
    assert (error.kind, error.file, error.line) == ("kernel-exception", __file__, kernel.__code__.co_firstlineno + 1)


def test_a_call_raises_on_an_error_finding_and_is_still_recorded():
    with sim.record() as outer:
        add_core_count(X)
        with sim.record() as inner, pytest.raises(sim.KernelError, match="tile-limit"):
            increment(np.zeros((129, 1), np.float32))
    add_core_count(X)
    assert ([launch.name for launch in outer], inner) == (["add_core_count", "increment"], outer[1:])


def test_serve_takes_launches_over():
    with sim.serve(lambda request: 10 * sim.run(request.kernel, request.args, lnc=request.lnc).outputs):
        assert add_core_count[2](torch.zeros(2, 1)).tolist() == [[20], [20]]


def test_serve_also_takes_other_threads_launches():
    def handler(request):
        return 10 * request.kernel(*request.args)

    x = np.zeros((2, 1), np.float32)
    with ThreadPoolExecutor(2) as pool:
        with sim.serve(handler):
            assert [out.tolist() for out in pool.map(add_core_count[2], [x, x])] == [[[20], [20]]] * 2
        assert pool.submit(add_core_count[2], x).result().tolist() == [[2], [2]]


def test_a_runaway_kernel_meets_the_instruction_limit(monkeypatch):
    def forever():
        nl.while_loop(nisa.register_alloc(1), lambda condition: condition)

    monkeypatch.setenv("TRNLAB_MAX_INSTRUCTIONS", "500")
    (error,) = sim.run(forever).errors
    assert (error.kind, "500 instructions" in error.message) == ("resource-limit", True)


def test_only_live_tensors_count_against_the_memory_limit(monkeypatch):
    def hoard(keep):
        kept = []
        for _ in range(20):
            kept = kept * keep + [nl.zeros((128, 256), nl.float32)]

    monkeypatch.setenv("TRNLAB_MAX_BYTES", "1000000")
    assert sim.run(hoard, (0,)).errors == []
    assert [error.rule for error in sim.run(hoard, (1,)).errors] == ["simulator-memory"]


def test_tiles_that_could_be_spilled_are_a_warning_with_the_bytes_over():
    def crowded():
        tiles = []
        for _ in range(4):
            tiles.append(nl.zeros((1, 15_000), nl.float32))
        for tile in tiles:
            nisa.tensor_copy(tile, tile)

    launch = sim.run(crowded)
    assert [(f.kind, f.severity) for f in launch.findings] == [("sbuf-overflow", "warning")]
    assert f"{4 * 60_000 - 208 * 1024:,} over" in launch.findings[0].message
    assert launch.peak_sbuf_bytes == 4 * 60_000


@pytest.mark.parametrize(("banks", "over"), [((7, 7, 7), None), (range(7), None), (range(8), "2,048 over")])
def test_placed_tiles_crowd_out_others_only_by_the_bytes_that_they_hold(banks, over):
    def kernel():
        free = nl.zeros((1, 8), nl.float32, buffer=nl.psum)
        placed = []
        for bank in banks:
            placed.append(nl.ndarray((1, 8), nl.float32, buffer=nl.psum, address=(0, 2048 * bank)))
            nisa.memset(placed[-1], 0.0)
        for tile in placed:
            nisa.memset(tile, 1.0)
        nisa.memset(free, 1.0)

    launch = sim.run(kernel)
    assert [over in finding.message for finding in launch.findings] == [True] * bool(over)
    assert launch.peak_psum_bytes == 2048 * (9 if over else 8)


def test_a_printed_tile_shows_its_values(capsys):
    sim.run(lambda x: print(nl.load(x)), (X,))
    assert str(X) in capsys.readouterr().out


@pytest.mark.parametrize(("lnc", "target"), [(3, "trn2"), (2, "trn1"), (1, "trn9")])
def test_an_impossible_launch_is_refused(lnc, target):
    with pytest.raises(ValueError, match=target):
        sim.run(add_core_count, (X,), lnc=lnc, target=target)


def test_the_placeholder_package_is_recognised_and_does_not_get_in_the_way(tmp_path):
    (tmp_path / "nki.py").write_text("raise ImportError('WRONG PACKAGE.')")
    (tmp_path / "nki-0.0.1.dist-info").mkdir()
    (tmp_path / "nki-0.0.1.dist-info/METADATA").write_text("Name: nki\nVersion: 0.0.1\n")
    script = (
        "import sys; from trnlab import sim; sim.install(); import nki.language as nl;"
        "print(sim.vendor_version(), nl.tile_size.pmax, 'torch' in sys.modules)"
    )
    ran = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert ran.stdout == "None 128 False\n"


def test_a_written_argument_keeps_its_byte_order():
    def increment(x):
        nl.store(x, nl.add(nl.load(x), 1.0))

    x = np.ones((2, 2), ">f4")
    assert sim.run(increment, (x,)).findings == []
    assert x.tolist() == [[2, 2], [2, 2]]


def test_outputs_of_one_tensor_share_no_memory():
    def body():
        out = nl.ndarray((4, 8), nl.float32, buffer=nl.shared_hbm)
        nl.store(out, nl.ones((4, 8), nl.float32))
        return out[:2], out, out, out.reshape((8, 4))

    outputs = sim.run(body, ()).outputs
    assert all((output == 1).all() and output.flags.writeable for output in outputs)
    assert not any(np.shares_memory(*pair) for pair in combinations(outputs, 2))


def test_tiles_that_only_a_reference_cycle_holds_do_not_count_as_live(monkeypatch):
    def body():
        for _ in range(40):
            cycle = [nl.zeros((128, 256), nl.float32)]
            cycle.append(cycle)

    monkeypatch.setenv("TRNLAB_MAX_BYTES", "1000000")
    assert sim.run(body, ()).errors == []


@pytest.mark.parametrize("collects", [True, False])
def test_a_launch_leaves_the_garbage_collector_as_it_was(collects):
    (gc.enable if collects else gc.disable)()
    try:
        assert sim.run(lambda: 1 / 0, ()).exception
        assert gc.isenabled() == collects
    finally:
        gc.enable()
