from dataclasses import replace

from tests.gate.results import line
from trnlab.cases.result import KernelTime
from trnlab.gate.blame import by_kernel, explain

LOAD_Q = line(10, "nisa.dma_copy(dst=q_sb, src=q[i])", 64, 10.0)
LOAD_K = line(11, "nisa.dma_copy(dst=k_sb, src=k[i])", 64, 12.0)
MATMUL = line(20, "nisa.nc_matmul(acc, q_sb, k_sb)", 32, 20.0, engine="tensor")
BEFORE = [LOAD_Q, LOAD_K, MATMUL]


def test_moved_lines_in_a_moved_checkout_are_the_same_lines():
    after = [replace(one, line=100 - one.line, file="/elsewhere/renamed.py", function="other") for one in BEFORE]
    assert explain(BEFORE, after) == explain(BEFORE, after, slower=False) == []


def test_the_line_is_named_where_it_now_stands():
    after = [replace(LOAD_K, line=10), replace(LOAD_Q, line=84, count=512, busy_us=48.0), MATMUL]
    assert explain(BEFORE, after) == ["attention.py:84 dma_copy: 64 -> 512 transfers, +38 µs"]


def test_a_rename_beside_the_damage_is_not_blamed():
    after = [
        line(10, "nisa.dma_copy(dst=keys, src=key[j])", 64, 12.0),
        line(11, "nisa.dma_copy(dst=queries[:, c], src=query[j, c])", 512, 48.0),
        replace(MATMUL, text="nisa.nc_matmul(scores, queries, keys)"),
    ]
    assert explain(BEFORE, after) == ["attention.py:11 dma_copy: 64 -> 512 transfers, +38 µs"]


def test_a_copy_of_a_line_is_new():
    after = [replace(LOAD_Q, line=5, count=1, busy_us=1.5), *BEFORE]
    assert explain(BEFORE, after) == ["attention.py:5 dma_copy: new, 1 transfer, +1.5 µs"]


def test_the_worst_line_comes_first_and_trifles_are_left_out():
    after = [replace(LOAD_Q, busy_us=10.1), replace(LOAD_K, cores=2, busy_us=24.0), replace(MATMUL, busy_us=80.0)]
    before = [LOAD_Q, replace(LOAD_K, cores=2), MATMUL]
    assert explain(before, after) == [
        "attention.py:20 nc_matmul: the same 32 instructions, slower, +60 µs",
        "attention.py:11 dma_copy: the same 64 transfers, slower, +12 µs",
    ]


def test_an_idle_core_is_named():
    assert explain([replace(MATMUL, cores=2, busy_us=10.0)], [MATMUL]) == [
        "attention.py:20 nc_matmul: on 1 core instead of 2, +10 µs"
    ]


def test_an_improvement_names_what_was_removed():
    assert explain(BEFORE, BEFORE[1:], slower=False) == ["attention.py:10 dma_copy: removed, 64 transfers, -10 µs"]


def times(**kernels):
    return {name: KernelTime(launches=launches, us=us) for name, (launches, us) in kernels.items()}


def test_of_several_kernels_those_that_moved_most_are_named():
    before = times(same=(1, 5), trifle=(1, 5), longer=(2, 10), oftener=(1, 10), gone=(1, 7))
    after = times(same=(1, 5), trifle=(1, 6), longer=(2, 14), oftener=(3, 30))
    assert by_kernel(before, after) == "by kernel: oftener +20.0 µs (launches: 1 -> 3), longer +4.0 µs (launches: 2)"
    assert by_kernel(before, after, slower=False) == "by kernel: gone -7.0 µs (launches: 1 -> 0)"
    assert by_kernel(before, before) is None


def test_a_lone_launch_is_not_listed_by_kernel():
    assert by_kernel(times(k=(1, 5)), times(k=(1, 9))) is None
    assert by_kernel(times(k=(1, 5)), times(k=(2, 9))) == "by kernel: k +4.0 µs (launches: 1 -> 2)"
