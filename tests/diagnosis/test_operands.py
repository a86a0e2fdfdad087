"""The elements that a diagnosis names are those on which the result does depend, as found by changing each in turn."""

import re

import numpy as np
import pytest

from tests.diagnosis.planted import failed, loaded, mark, normal, returned, tile
from tests.sim.collectives.staging import buffer, everyone, ncc, nisa, nl, staged
from trnlab import ByRank, sim
from trnlab.sim import nki

X = normal(4, 8)


def into(shape, instruction, **options):
    def kernel(x):
        instruction(dst := tile(*shape, **options), loaded(x))
        return returned(nl.copy(dst))

    return kernel


def dma_transposed(x):
    nisa.dma_transpose(dst := tile(4, 2, 8)[:, :, :4], x.reshape((4, 2, 4)))
    return returned(dst)


def predicated(dst, x):
    nisa.tensor_copy(dst, x[:, 4:])
    nisa.memset(where := tile(4, 4, dtype=nl.uint8), 1)
    nisa.memset(where[:, 2:], 0)
    nisa.tensor_copy_predicated(dst, x[:, :4], where)


def running_sum(dst, x):
    nisa.activation(nl.copy(x[:, :2]), nl.exp, x[:, :2], None, 1.0, nl.add, None, nisa.reduce_cmd.reset_reduce)
    nisa.activation(nl.copy(x[:, :2]), nl.exp, x[:, 2:4], None, 1.0, nl.add, dst, nisa.reduce_cmd.reduce)


def placed(x):
    first, second = tile(4, 4, address=(0, 0)), tile(4, 4, address=(0, 0))
    nisa.dma_copy(first, x[:, :4])
    nisa.dma_copy(first[:, 1:], x[:, 5:])
    return returned(second)


def exchanged(x):
    own = nl.program_id(0)
    out = tile(4, 8, buffer=nl.shared_hbm)
    nisa.sendrecv(loaded(x[2 * own : 2 * own + 2]), got := tile(2, 8), 1 - own, 1 - own, 0)
    nisa.dma_copy(out[2 * own : 2 * own + 2], got)
    return out


def shuffled(dst, x):
    nisa.nc_stream_shuffle(dst, x, [3, 2, 1, 0] * 8)


KERNELS = {
    "transpose": into((8, 4), nisa.nc_transpose, buffer=nl.psum),
    "dma-transpose": dma_transposed,
    "reduce": into((4, 2), lambda dst, x: nisa.tensor_reduce(dst, nl.add, x.reshape((4, 2, 4)), 2)),
    "partition-reduce": into((1, 8), lambda dst, x: nisa.tensor_partition_reduce(dst, nl.add, x)),
    "scan": into((4, 8), lambda dst, x: nisa.tensor_tensor_scan(dst, x, x, 0.0, nl.add, nl.add)),
    "broadcast": into((4, 8), lambda dst, x: nisa.tensor_scalar(dst, x, nl.add, x[:, :1])),
    "stats": into((4, 6), nisa.bn_stats),
    "max8": into((4, 8), nisa.max8),
    "shuffle": into((4, 8), shuffled),
    "predicated": into((4, 4), predicated),
    "running-sum": into((4, 1), running_sum),
    "placed": placed,
    "exchange": exchanged,
}


def with_one_off(output, element):
    expected = output.copy()
    expected.flat[element] += 1
    return expected


@pytest.mark.parametrize("name", KERNELS)
def test_the_named_elements_are_those_that_matter(name, tmp_path):
    kernel, lnc = nki.jit(KERNELS[name]), 1 + (name == "exchange")
    output = sim.run(kernel, (X,), lnc=lnc).outputs
    element = output.size - 2
    matters = np.zeros(X.shape, bool)
    for place in np.ndindex(X.shape):
        nudged = X.copy()
        nudged[place] *= 1.001
        matters[place] = sim.run(kernel, (nudged,), lnc=lnc).outputs.flat[element] != output.flat[element]
    result = failed(tmp_path, lnc, kernel=kernel, args=(X,), reference=lambda x: with_one_off(output, element))
    (found,) = result.diagnoses
    ends = [
        re.sub(r"^(\d+):(\d+)$", lambda m: f"{m[1]}-{int(m[2]) - 1}", each)
        for each in found.arguments[0][2:-1].split(", ")
    ]
    assert ends == ["-".join(map(str, dict.fromkeys((axis.min(), axis.max())))) for axis in np.nonzero(matters)]
    assert all(feed.sure for feed in found.chain)


def test_a_gather_in_a_device_loop_is_followed_without_quoting_its_indices(tmp_path):
    @nki.jit
    def kernel(table, ids):
        out = tile(2, 4, 8, buffer=nl.shared_hbm)

        def body(turn):
            nisa.memset(rows := tile(4, 8), 0.0)  # clears
            index = loaded(ids)
            picked = table.ap([[8, 4], [1, 8]], vector_offset=index, indirect_dim=0)
            nisa.dma_copy(rows, picked, oob_mode=nisa.oob_mode.skip)  # gathers
            nisa.dma_copy(out.ap([[8, 4], [1, 8]], scalar_offset=turn, indirect_dim=0), rows)

        nl.fori_loop(0, 2, body)
        return out

    ids = np.array([[9], [3], [0], [3]], np.int32)
    output = sim.run(kernel, (X, ids)).outputs
    for element, first, arguments in [(45, "gathers", ["table", "ids[1, 0]"]), (32, "clears", [])]:
        fields = {"kernel": kernel, "args": (X, ids), "reference": lambda *_, at=element: with_one_off(output, at)}
        (found,) = failed(tmp_path, **fields).diagnoses
        assert (found.store.loops, mark(found.chain[0]), found.arguments) == ({"turn": 1}, first, arguments)


def test_a_loop_that_starts_at_a_value_of_the_data_does_not_quote_it(tmp_path):
    @nki.jit
    def kernel(x, bounds):
        out, first, last = tile(4, 8, buffer=nl.shared_hbm), nisa.register_alloc(), nisa.register_alloc()
        nisa.register_load(first, loaded(bounds[:, :1]))
        nisa.register_load(last, loaded(bounds[:, 1:]))

        def body(private):
            nisa.dma_copy(out, loaded(x))

        nl.fori_loop(first, last, body)
        return out

    result = failed(
        tmp_path, kernel=kernel, args=(X, np.array([[7654321, 7654323]], np.int32)), reference=lambda x, _: -x
    )
    assert (result.diagnoses[0].store.iteration, result.diagnoses[0].store.loops) == (2, {})
    assert "765432" not in result.message


def test_the_many_calls_of_a_helper_do_not_hide_the_first_line(tmp_path):
    @nki.jit
    def kernel(x):
        nisa.memset(total := tile(4, 8), 1.0)
        nisa.tensor_tensor(total, total, loaded(x), nl.add)
        nisa.tensor_tensor(total, total, loaded(x), nl.add)
        return returned(total)

    result = failed(tmp_path, kernel=kernel, args=(X,), reference=lambda x: 2 * x)
    (loads,) = re.findall(r"\n  dma_copy at .*", result.message)
    assert (loads.count("test_operands.py:"), loads.endswith("(2 times)")) == (2, True)
    assert "\n  memset at" in result.message


@pytest.mark.parametrize(
    ("collective", "rows", "arguments"),
    [
        (lambda *args: ncc.all_gather(*args, 0), 8, ["x[1, 2] on rank 0"]),
        (lambda *args: ncc.reduce_scatter(*args, 0, nl.add), 2, ["x[3, 2] on rank 0", "x[3, 2] on rank 1"]),
    ],
)
def test_collectives(tmp_path, collective, rows, arguments):
    @nki.jit
    def kernel(x):
        collective([staged(x)], [dst := buffer((rows, 8))], everyone(2))
        return returned(dst)

    xs = [X, normal(4, 8, seed=1)]
    first, second = (launch.outputs for launch in sim.run_ranks(kernel, [(x,) for x in xs]))
    result = failed(tmp_path, kernel=kernel, args=(ByRank(xs),), reference=lambda xs: [first, with_one_off(second, 10)])
    assert (result.diagnoses[0].store.rank, sorted(result.diagnoses[0].arguments)) == (1, arguments)
