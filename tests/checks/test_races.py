"""Which rule two cores break, if any. The inputs are zeros, so that equal values prove nothing."""

import numpy as np
import pytest

from tests.timing.kernels import nisa, nl, tile
from trnlab import sim

KINDS = ("core-race", "duplicated-work")
SAME = {("same-store-on-both-cores", "warning")}
WRITES, READ = {("unordered-writes", "error")}, {("unordered-read", "error")}


def broken(kernel):
    launch = sim.run(kernel, [np.zeros((8, 8), np.float32) for _ in range(2)], lnc=2)
    assert launch.exception is None
    return {(finding.rule, finding.severity) for finding in launch.findings if finding.kind in KINDS}


def shared(rows=8):
    return tile((rows, 8), buffer=nl.shared_hbm)


def half(core):
    return nl.ds(4 * core, 4)


def exchange(sent):
    received, other = tile(sent.shape), 1 - nl.program_id(0)
    nisa.sendrecv(sent, received, other, other, 0)
    return received


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        ("nothing", READ),
        ("its barrier", set()),
        ("an exchange", set()),
        ("another barrier", {("barrier-on-another-tensor", "error")}),
    ],
)
def test_a_read_needs_a_barrier_on_the_tensor_that_the_other_core_wrote(between, expected):
    def kernel(x, y):
        scratch, out, me = shared(), shared(), nl.program_id(0)
        nl.store(scratch[half(me)], nl.load(x[:4]))
        if between == "its barrier":
            nisa.core_barrier(scratch, (0, 1))
        if between == "another barrier":
            nisa.core_barrier(out, (0, 1))
        if between == "an exchange":
            exchange(nl.load(y))
        nl.store(out[half(me)], nl.load(scratch[half(1 - me)]))
        return out

    assert broken(kernel) == expected


def test_what_was_written_before_a_barrier_does_not_race_with_what_follows_it():
    def kernel(x, y):
        out, me = shared(16), nl.program_id(0)
        nl.store(out[half(me)], nl.load(x[:4]))
        nisa.core_barrier(out, (0, 1))
        nl.store(out[half(2 + me)], nl.load(out[half(1 - me)]))
        return out

    assert broken(kernel) == set()


@pytest.mark.parametrize("rows", [4, 8], ids=["only those", "and others"])
def test_reading_rows_that_both_cores_stored_alike_is_no_race(rows):
    def kernel(x, y):
        out, me = shared(16), nl.program_id(0)
        nl.store(x[:4], nl.load(y[:4]))
        nl.store(out[nl.ds(8 * me, 8)], nl.load(y))
        nl.store(out[nl.ds(8 * me, rows)], nl.load(x[:rows]))
        return out

    assert broken(kernel) == SAME


@pytest.mark.parametrize(("at_run_time", "expected"), [(True, {("discarded-read", "warning")}), (False, READ)])
def test_an_unused_read_of_a_row_is_a_warning_only_if_a_run_time_index_chose_the_row(at_run_time, expected):
    def kernel(x, y):
        index = nl.zeros((1, 1), nl.int32)
        if nl.program_id(0) == 0:
            nl.load(x)
        elif at_run_time:
            nisa.dma_copy(x.ap([[8, 1], [1, 8]], vector_offset=index), nl.load(y[:1]))
        else:
            nisa.dma_copy(x[:1], nl.load(y[:1]))
        return x

    assert broken(kernel) == expected


def from_two_arguments(x, y, me):
    return nl.load((x, y)[me])


def from_one_argument(x, y, me):
    return nl.load(x)


def scaled_apart(columns):
    def make(x, y, me):
        block = nl.multiply(nl.load(x), 1.0 + me)
        nisa.memset(block[:, :columns], 0.0)
        return block

    return make


def partly_from_two_arguments(x, y, me):
    block = tile((8, 8))
    nisa.memset(block[:, :4], 0.0)
    nisa.dma_copy(block[:, 4:], (x, y)[me][:, 4:])
    return block


def from_two_arguments_after_a_third(x, y, me):
    nl.load(x[:1])
    return from_two_arguments(x, y, me)


def loaded_apart(columns):
    def make(x, y, me):
        block = from_two_arguments(x, y, me)
        nisa.memset(block[:, :columns], 0.0)
        return block

    return make


def joined_in_hbm(x, y, me):
    scratch = shared(16)
    nl.store(scratch[half(me)], nl.load(x[half(me)]))
    nisa.core_barrier(scratch, (0, 1))
    joined = nl.load(scratch[:8])
    nl.store(scratch[half(2 + me)], joined[:4])  # whichever core runs first does this before the other's load
    return joined


def summed_by_exchange(x, y, me):
    own = from_two_arguments(x, y, me)
    return nl.add(own, exchange(own))


def only_swapped(x, y, me):
    return exchange(from_two_arguments(x, y, me))


ORIGINS = {
    "one argument": (from_one_argument, SAME),
    "two arguments": (from_two_arguments, WRITES),
    "two arguments, in part": (partly_from_two_arguments, WRITES),
    "two arguments, after another read": (from_two_arguments_after_a_third, WRITES),
    "two arguments, partly overwritten": (loaded_apart(4), WRITES),
    "two arguments, wholly overwritten": (loaded_apart(8), SAME),
    "two factors, partly overwritten": (scaled_apart(4), WRITES),
    "two factors, wholly overwritten": (scaled_apart(8), SAME),
    "halves joined in HBM": (joined_in_hbm, SAME),
    "summed by an exchange": (summed_by_exchange, SAME),
    "swapped by an exchange": (only_swapped, WRITES),
}


@pytest.mark.parametrize(("make", "expected"), ORIGINS.values(), ids=ORIGINS.keys())
def test_two_stores_are_the_same_only_if_their_values_have_one_origin(make, expected):
    def kernel(x, y):
        out = shared()
        nl.store(out, make(x, y, nl.program_id(0)))
        return out

    assert broken(kernel) == expected


@pytest.mark.parametrize("core", [0, 1])
def test_a_store_that_both_cores_make_still_races_with_one_that_only_one_makes(core):
    def kernel(x, y):
        out = shared()
        nl.store(out, nl.load(x))
        if nl.program_id(0) == core:
            nl.store(out, nl.load(y))
        return out

    assert broken(kernel) - SAME == WRITES


@pytest.mark.parametrize("verb", ["reads", "writes"])
def test_a_race_says_who_does_what_to_how_many_elements(verb):
    def kernel(x):
        if nl.program_id(0) == 0:
            nl.store(x[:3], nl.zeros((3, 8), nl.float32))
        elif verb == "reads":
            nl.load(x[1:])
        else:
            nl.store(x[1:], nl.zeros((7, 8), nl.float32))
        return x

    (error,) = sim.run(kernel, (np.zeros((8, 8), np.float32),), lnc=2).errors
    assert error.message.startswith(f"core 1 {verb} 16 elements of argument")


def test_a_read_of_both_cores_rows_races_on_the_other_cores():
    def kernel(x, y):
        scratch, out, me = shared(), shared(16), nl.program_id(0)
        nl.store(scratch[half(me)], nl.load(x[:4]))
        nl.store(out[nl.ds(8 * me, 8)], nl.load(scratch))
        return out

    assert broken(kernel) == READ


@pytest.mark.parametrize("goes_back", [True, False])
def test_reading_what_both_cores_stored_alike_races_only_if_an_update_of_it_goes_back(goes_back):
    def kernel(x, y):
        out, me = shared(16), nl.program_id(0)
        nl.store(x, nl.load(y))
        updated = nl.add(nl.load(x), 1.0)
        nl.store(x, updated if goes_back else nl.load(y))
        nl.store(out[nl.ds(8 * me, 8)], updated)
        return out

    assert any(severity == "error" for _, severity in broken(kernel)) == goes_back
