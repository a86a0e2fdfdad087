"""What shipped kernels do, and must go on running with no error finding."""

from dataclasses import dataclass

import numpy as np
import pytest

from tests.sim.variants.pairs import INPUTS
from tests.sim.variants.tiles import counting, output, stored
from trnlab import sim
from trnlab.sim import nki
from trnlab.sim.nki import isa as nisa
from trnlab.sim.nki import language as nl

X = INPUTS["random"]


def check(kernel, expected, warnings=(), args=(X,), **options):
    launch = sim.run(kernel, args, **options)
    assert {(finding.severity, finding.rule) for finding in launch.findings} == {("warning", w) for w in warnings}
    np.testing.assert_array_equal(launch.outputs, expected)


@pytest.mark.parametrize(("offset", "warnings"), [(None, []), (0, ["offset-on-view"]), (2, ["offset-on-view"])])
@pytest.mark.parametrize("on_chip", [False, True])
def test_a_patterns_offset_counts_from_its_view(on_chip, offset, warnings):
    """As the API reference has it: "offset=0 keeps the base"."""

    def kernel(x):
        view = (nl.load(x) if on_chip else x)[32:, 3:].ap([[64, 4], [1, 8]], offset=offset)
        return stored(view if on_chip else nl.load(view))

    check(kernel, X[32:36, 3 + (offset or 0) :][:, :8], warnings)


def test_a_pattern_that_is_never_used_may_leave_its_tensor():
    def kernel(x):
        x.ap([[64, 64], [1, 64]], offset=1)
        return stored(nl.load(x))

    check(kernel, X)


def test_an_enum_may_be_given_by_number():
    def kernel(x):
        out = output()
        nisa.dma_copy(out, x, dge_mode=3)
        return out

    check(kernel, X, ["enum-member"])


def test_a_float_zero_may_fill_an_integer_tile_and_from_07_any_whole_float():
    def kernel(value):
        tile = nl.ndarray((2, 2), nl.uint32)
        nisa.memset(tile, value)
        return stored(tile)

    check(kernel, np.zeros((2, 2)), ["float-fill"], (0.0,))
    assert [error.rule for error in sim.run(kernel, (2.0,), nki="0.6").errors] == ["float-fill"]
    assert sim.run(kernel, (2.0,), nki="0.7").findings == []


@pytest.mark.parametrize("frozen", [False, True])
def test_a_dataclass_gives_none_for_an_omitted_field(frozen):
    @dataclass(frozen=frozen)
    class Sizes(nl.NKIObject):
        rows: int
        unused: int
        columns: int
        depth: int = 3
        step = 1

    sizes = Sizes(1, columns=2, step=4)
    assert (sizes.rows, sizes.columns, sizes.depth, sizes.step) == (1, 2, 3, 4)
    assert sizes.unused is None


def test_a_class_acts_as_a_dataclass_without_the_decorator():
    class Sizes(nl.NKIObject):
        rows: int
        columns: int
        unused: int
        depth: int = 3

        def __post_init__(self):
            self.count = self.rows * self.columns * self.depth

    sizes = Sizes(2, columns=5)
    assert (sizes.count, sizes.unused) == (30, None)
    with pytest.raises(TypeError, match="4 fields"):
        Sizes(1, 2, 3, 4, 5)


def test_an_argument_is_in_both_kinds_of_hbm_and_other_tensors_in_one():
    def kernel(x):
        assert x.buffer == x[1:].buffer == nl.hbm
        assert x.buffer == nl.shared_hbm
        assert x.buffer != nl.sbuf
        assert nl.is_hbm(x.buffer)
        out = nl.ndarray(x.shape, x.dtype, buffer=x.buffer)
        assert nl.hbm != out.buffer == nl.shared_hbm
        nisa.dma_copy(out, x)
        return out

    check(kernel, X)


def test_a_platform_target_is_the_default_chip(monkeypatch):
    @nki.jit(platform_target="trn3")
    def kernel(x):
        return stored(nl.load(x))

    check(kernel, X, ["platform-target"])
    monkeypatch.delenv("NEURON_PLATFORM_TARGET_OVERRIDE", raising=False)
    with sim.record() as launches:
        kernel[1](X)
        monkeypatch.setenv("NEURON_PLATFORM_TARGET_OVERRIDE", "trn1")
        kernel(X)
    assert [launch.target for launch in launches] == ["trn3", "trn1"]


def test_par_dim_may_mark_only_the_first_axis():
    def kernel(x, has_blocks):
        tile = nl.ndarray((1, nl.par_dim(64), 64) if has_blocks else (nl.par_dim(64), 64), x.dtype)
        nisa.dma_copy(tile, x)
        return stored(tile)

    check(kernel, X, ["par-dim"], (X, False))
    assert [(error.kind, error.rule) for error in sim.run(kernel, (X, True)).errors] == [("legacy-api", "block-axes")]


def test_both_cores_may_clear_and_then_scatter_alike():
    def kernel(x):
        nl.program_id(0)
        out = output()
        nl.store(out, nl.zeros((64, 64), nl.float32))
        nisa.dma_copy(out.ap([[64, 8], [1, 64]], vector_offset=counting(0, 8)), nl.load(x[:8]))
        return out

    check(kernel, np.vstack([X[:8], np.zeros((56, 64))]), ["same-store-on-both-cores"], lnc=2)


def test_both_cores_may_store_what_they_gathered_from_each_other():
    def kernel(x):
        me, tile = nl.program_id(0), nl.ndarray((64, 64), nl.float32)
        mine, theirs = nl.ds(32 * me, 32), nl.ds(32 - 32 * me, 32)
        nisa.dma_copy(tile[:, mine], x[:, mine])
        nisa.sendrecv(tile[:, mine], tile[:, theirs], 1 - me, 1 - me, 0)
        return stored(tile)

    check(kernel, X, ["same-store-on-both-cores"], lnc=2)


@pytest.mark.parametrize("by_shuffle", [False, True])
def test_both_cores_may_merge_their_own_part_into_the_others(by_shuffle):
    def merge(tile, part, first):
        if by_shuffle:
            mask = [255] * 32
            mask[first : first + 16] = range(16)
            nisa.nc_stream_shuffle(tile, part[:16], mask)
        else:
            nisa.tensor_copy_predicated(tile, part, nl.equal(nl.bitwise_and(rows(), 16), first, nl.uint8))

    def rows():
        return nl.broadcast_to(counting(0, 32), (32, 64))

    def kernel(x):
        me, tile = nl.program_id(0), nl.ndarray((32, 64), nl.float32)
        mine, theirs = nl.load(x[nl.ds(32 * me, 32)]), nl.empty_like(tile)
        nisa.sendrecv(mine, theirs, 1 - me, 1 - me, 0)
        merge(tile, theirs if me else mine, 0)
        merge(tile, mine if me else theirs, 16)
        return stored(tile)

    check(kernel, np.vstack([X[:16], X[32:48] if by_shuffle else X[48:]]), ["same-store-on-both-cores"], lnc=2)


def test_a_scatter_may_leave_rows_unwritten():
    def kernel(x, rows):
        out = output()
        nisa.dma_copy(out.ap([[64, 1], [1, 64]], vector_offset=nl.load(rows)), nl.load(x[:1]))
        return out

    launch = sim.run(kernel, (X, np.array([[5]], np.int32)))
    assert [(finding.severity, finding.kind) for finding in launch.findings] == [("warning", "unwritten-output")]
    np.testing.assert_array_equal(launch.outputs[5], X[0])


@pytest.mark.parametrize("blocks", [0, 1, 3])
def test_an_argument_may_say_how_many_blocks_to_store(blocks):
    def kernel(x, count):
        out, first, iterations = output(), nl.zeros((1, 1), nl.int32), nisa.register_alloc()
        nisa.register_load(iterations, count)

        def body(_):
            nl.store(out[nl.ds(first, 16)], nl.load(x[nl.ds(first, 16)]))
            nisa.tensor_scalar(first, first, nl.add, 16)

        nl.fori_loop(0, iterations, body)
        return out

    launch = sim.run(kernel, (X, np.array([[blocks]], np.int32)))
    assert [(finding.severity, finding.kind) for finding in launch.findings] == [("warning", "unwritten-output")]
    np.testing.assert_array_equal(launch.outputs[: 16 * blocks], X[: 16 * blocks])


def test_a_single_value_in_hbm_may_be_an_operand():
    def kernel(x, size):
        return stored(nl.add(x[:1, :size], nl.load(x[1:2, :size])))

    check(kernel, X[:1, :1] + X[1:2, :1], ["hbm-scalar-operand"], (X, 1))
    assert [error.kind for error in sim.run(kernel, (X, 2)).errors] == ["wrong-memory-space"]


def test_an_output_in_private_hbm_is_an_error_only_if_the_cores_split_it():
    def kernel(x):
        out, count = nl.ndarray(x.shape, x.dtype, buffer=nl.hbm), 64 // nl.num_programs(0)
        rows = nl.ds(count * nl.program_id(0), count)
        nl.store(out[rows], nl.load(x[rows]))
        return out

    check(kernel, X, ["output-space"])
    assert [error.rule for error in sim.run(kernel, (X,), lnc=2).errors] == ["output-space"]


def test_undocumented_modules_import():
    sim.install()
    from nki.dtype import float32
    from nki.experimental import while_loop
    from nki.language.opcode import maximum

    assert (float32, maximum, while_loop) == (nl.float32, nl.maximum, nl.while_loop)


def test_dtype_may_be_given_beside_a_destination_but_not_in_place_of_one():
    def kernel(x, has_dst):
        tiles = [nl.ndarray(x.shape, x.dtype), nl.load(x)]
        if not has_dst:
            nisa.tensor_copy(tiles[1], dtype=x.dtype)
        nisa.tensor_copy(tiles[0], tiles[1], dtype=x.dtype)
        return stored(tiles[0])

    check(kernel, X, ["dtype-keyword"], (X, True))
    assert [error.kind for error in sim.run(kernel, (X, False)).errors] == ["legacy-api"]


def test_both_cores_may_scatter_padding_to_one_spare_row():
    def kernel(x, rows):
        me, out = nl.program_id(0), output((3, 64))
        chosen = out.ap([[64, 3], [1, 64]], vector_offset=nl.load(rows[me].reshape((3, 1))))
        nisa.dma_copy(chosen, nl.load(x[nl.ds(3 * me, 3)]))
        return out[:2]

    check(
        kernel,
        X[[0, 3]],
        ["shared-dump-row", "repeated-scatter-row"],
        (X, np.array([[0, 2, 2], [1, 2, 2]], np.int32)),
        lnc=2,
    )
    clash = sim.run(kernel, (X, np.array([[0, 2, 2], [0, 2, 2]], np.int32)), lnc=2)
    assert [error.kind for error in clash.errors] == ["core-race"]


@pytest.mark.parametrize("writer", [0, 1])
@pytest.mark.parametrize("masking", ["select", "zero weight"])
@pytest.mark.parametrize(("slot", "severity"), [(40, "warning"), (39, "error")])
def test_a_core_may_fill_a_slot_of_a_cache_only_if_the_other_masks_it_out(writer, masking, slot, severity):
    def kernel(cache, place, used):
        out = output((1, 64))
        if nl.program_id(0) == writer:
            nisa.dma_copy(cache.ap([[64, 1], [1, 64]], scalar_offset=nl.load(place)), nl.ones((1, 64), nl.float32))
            return out
        rows, weights = nl.load(cache), nl.load(used)
        if masking == "select":
            rows, weights = nl.where(weights, rows, 0.0), nl.ones((64, 1), nl.float32)
        nl.store(out, nl.copy(nl.matmul(weights, rows, transpose_x=True)))
        return out

    cache, used = X.copy(), (np.arange(64) < 40).astype(np.float32)[:, None]
    launch = sim.run(kernel, (cache, np.array([[slot]], np.int32), used), lnc=2)
    assert [(finding.severity, finding.kind) for finding in launch.findings] == [(severity, "core-race")]
    assert (cache[slot] == 1).all()
    if severity == "warning":
        np.testing.assert_array_equal(launch.outputs[0], X[:40].sum(axis=0))


def test_the_gaps_in_an_mx_scale_tile_may_be_stored_but_not_used_as_scales():
    def kernel(x, first):
        data, scales = nl.ndarray((32, 16), nl.float8_e4m3fn_x4), nl.ndarray((32, 16), nl.uint8)
        nisa.quantize_mx(data, nl.load(x[:32], nl.bfloat16), scales)
        total = nl.ndarray((16, 16), nl.float32, buffer=nl.psum)
        nisa.nc_matmul_mx(total, data, data, scales[first:], scales[first:])
        return stored(total), stored(scales)

    findings = sim.run(kernel, (X, 0), target="trn3").findings
    assert [(finding.severity, finding.rule) for finding in findings] == [("warning", "scale-gaps")]
    assert [error.kind for error in sim.run(kernel, (X, 4), target="trn3").errors] == ["uninitialized-read"]


def test_an_undefined_predicate_may_choose_between_equal_values():
    def kernel(value):
        tile = nl.full((2, 2), 7, nl.int32)
        nisa.tensor_copy_predicated(tile, nl.full((2, 2), value, nl.int32), nl.ndarray((2, 2), nl.uint8))
        return stored(tile)

    check(kernel, np.full((2, 2), 7), args=(7,))
    assert [error.kind for error in sim.run(kernel, (8,)).errors] == ["uninitialized-read"]


def test_a_barrier_may_name_one_core_or_a_tile():
    def kernel(x, cores):
        tile = nl.load(x)
        nisa.core_barrier(tile, cores)
        return stored(tile)

    check(kernel, X, ["lone-barrier", "barrier-space"], (X, 0))
    check(kernel, X, ["barrier-space", "no-program-id"], (X, (0, 1)), lnc=2)
