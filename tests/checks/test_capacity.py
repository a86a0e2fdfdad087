"""The bytes that are live at once, and how a finding lists them. A partition of trn2 has 224 KiB and offers 208."""

import re

import pytest

from tests.timing.kernels import nisa, nl, tile
from trnlab import sim

KIB = 1024


def row(nbytes, **placement):
    return tile((1, nbytes // 4), **placement)


def together(sizes, **placement):
    def body():
        tiles = [row(size, **placement) for size in sizes]
        for each in tiles * 2:
            nisa.memset(each[:, :1], 0.0)

    return sim.run(body, arithmetic=False)


def overflows(launch):
    assert launch.exception is None
    return [finding for finding in launch.findings if finding.kind.endswith("-overflow")]


def rules(launch):
    return [(finding.rule, finding.severity) for finding in overflows(launch)]


def test_tiles_spill_from_the_first_byte_over_what_a_partition_offers():
    fits, over = together([104 * KIB] * 2), together([104 * KIB, 104 * KIB + 4])
    assert (rules(fits), rules(over)) == ([], [("spill", "warning")])
    assert (fits.peak_sbuf_bytes, fits.peak_psum_bytes) == (208 * KIB, 0)
    assert ", 4 over the 212,992 " in overflows(over)[0].message


@pytest.mark.parametrize(("extra", "expected"), [(0, ("spill", "warning")), (4, ("operands-together", "error"))])
def test_only_the_bytes_that_one_instruction_spans_make_an_error(extra, expected):
    def body():
        count = (224 * KIB - 8 + 2 * extra) // 8
        one, other = row(120 * KIB), row(120 * KIB)
        nisa.tensor_tensor(one[:, 8 : 9 + count], one[:, 8 : 9 + count], other[:, : 1 + count], nl.add)

    assert rules(sim.run(body, arithmetic=False)) == [expected]


def test_a_tile_is_live_only_from_its_first_use_to_its_last():
    def body():
        first, second, third, _ = (row(size) for size in (1000, 200, 3000, 40_000))
        nisa.memset(first, 0.0)
        nisa.tensor_copy(second, first[:, :50])
        nisa.tensor_copy(third[:, :50], second)

    assert sim.run(body, arithmetic=False).peak_sbuf_bytes == 200 + 3000


def test_a_psum_tile_takes_whole_banks():
    assert together([4, 2048, 2052], buffer=nl.psum).peak_psum_bytes == (1 + 1 + 2) * 2048


def test_bytes_that_placed_tiles_share_count_once_and_the_peak_reaches_their_highest_address():
    def body(count):
        tiles = [row(4000, address=(0, 8192)), row(4000, address=(0, 8192 + 1024)), row(4 * count)]
        for each in tiles * 2:
            nisa.memset(each, 0.0)

    peaks = [sim.run(body, (count,), arithmetic=False).peak_sbuf_bytes for count in (1, 10_000)]
    assert peaks == [8192 + 5024, 5024 + 40_000]


@pytest.mark.parametrize("others", [[], [8], [8, 4]])
def test_the_six_sizes_that_take_most_in_all_are_listed_first(others):
    (finding,) = overflows(together([12, 80_000, 40_000, 60_000, 40_000, 16, 40_000, *others]))
    listed = re.findall(r"[(,] ?((?:\d+ x )?[\d,]+) for ", finding.message)
    assert listed == ["3 x 40,000", "80,000", "60,000", "16", "12"] + ["8"] * bool(others)
    assert ("and more" in finding.message) == (len(others) == 2)


def test_a_placed_tile_gives_its_bytes_back_after_its_last_use():
    def body():
        nisa.memset(row(4000, address=(0, 0)), 0.0)
        nisa.memset(row(5000), 0.0)

    assert sim.run(body, arithmetic=False).peak_sbuf_bytes == 5000
