"""AWS's simulator interface, and arguments that are arrays only by protocol."""

import array
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest
import torch

from trnlab import sim

sim.install()
import nki  # noqa: E402
import nki.isa as nisa  # noqa: E402
import nki.language as nl  # noqa: E402
from nki.simulator import simulate_kernel  # noqa: E402

X = np.arange(8, dtype=np.float32).reshape(2, 4)
FINE = np.array([[1 + 2**-15, 3 + 2**-14, 1e-3, 1e5]], np.float32)
"""No narrow float holds any of these."""


def plus_cores(x, by=0):
    out = nl.ndarray((2, 4), x.dtype, buffer=nl.shared_hbm)
    if nl.program_id(0) == 0:
        nl.store(out, nl.add(nl.load(x.reshape((2, 4))), nl.num_programs(0) + by))
    return out


@nki.jit
def through(x, dtype, address=None):
    """By way of arithmetic, a copy and HBM, all in `dtype`."""
    out = nl.ndarray(x.shape, dtype, buffer=nl.shared_hbm)
    first, second = nl.ndarray(x.shape, dtype, address=address), nl.ndarray(x.shape, dtype)
    nisa.tensor_scalar(first, nl.load(x), nl.multiply, 2.0)
    nisa.tensor_copy(second, first)
    nisa.dma_copy(out, second)
    return out


@nki.jit
def without_signs(x):
    out, tile = nl.ndarray(x.shape, nl.float32, buffer=nl.shared_hbm), nl.ndarray(x.shape, nl.bfloat16)
    nisa.tensor_copy(tile, nl.load(x))
    nisa.tensor_scalar(tile.view(nl.uint16), tile.view(nl.uint16), nl.bitwise_and, 0x7FFF)
    nisa.dma_copy(out, tile)
    return out


@pytest.mark.parametrize(
    ("kernel", "options", "cores"),
    [(plus_cores, {}, 1), (plus_cores, {"lnc": 2}, 2), (plus_cores, {"_lnc": 2}, 2), (nki.jit(plus_cores)[2], {}, 2)],
)
def test_simulate_kernel(kernel, options, cores):
    assert np.array_equal(simulate_kernel(kernel, args=[], kwargs={"x": X, "by": 5}, **options), X + 5 + cores)


def test_simulate_kernel_names_what_is_wrong():
    with pytest.raises(TypeError, match="args is a tuple"):
        simulate_kernel(plus_cores, X)
    with pytest.raises(AttributeError, match=r"does not offer nki\.simulator\.simulate_py"):
        nki.simulator.simulate_py()


@pytest.mark.parametrize("address", [None, (0, 64)])
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float8_e4m3", "float8_e5m2", "tfloat32"])
def test_without_precise_fp_narrow_floats_are_float32(dtype, address, monkeypatch):
    monkeypatch.setenv("NKI_PRECISE_FP", "0")
    result = through(FINE, dtype, address)
    assert (result.dtype, result.tolist()) == (np.float32, (2 * FINE).tolist())
    monkeypatch.setenv("NKI_PRECISE_FP", "1")
    assert (through(FINE, dtype, address).astype(np.float32) != 2 * FINE).all()


def test_without_precise_fp_views_see_the_rounded_bits(monkeypatch):
    monkeypatch.setenv("NKI_PRECISE_FP", "0")
    assert without_signs(np.array([[1.001, -1.001]], np.float32)).tolist() == [[np.float32(1.001), 1]]


def test_torch_keeps_its_types_and_sweeps_always_round(monkeypatch):
    monkeypatch.setenv("NKI_PRECISE_FP", "0")
    assert through(torch.from_numpy(FINE), nl.bfloat16).dtype == torch.bfloat16
    assert np.array_equal(sim.run(through, (FINE, nl.bfloat16)).outputs, (2 * FINE).astype(ml_dtypes.bfloat16))
    monkeypatch.setenv("NKI_PRECISE_FP", "off")
    with pytest.raises(ValueError, match="NKI_PRECISE_FP is 0 or 1"):
        through(FINE, nl.bfloat16)


def test_the_first_trn3_is_a_trn3():
    assert sim.run(plus_cores, (X,), target="trn3pre").target == "trn3"
    revisions = [
        sim.run(lambda: nisa.get_nc_sub_version(), target=name).outputs for name in ("trn3pre", "trn3", "trn2")
    ]
    assert revisions == [0, 1, 0]


@dataclass
class ByMethod:
    values: np.ndarray

    def __array__(self, dtype=None, copy=None):
        return self.values


class ByInterface:
    def __init__(self, values):
        self.values, self.__array_interface__ = values, values.__array_interface__


class ByDLPack:
    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


@pytest.mark.parametrize("wrap", [ByMethod, ByInterface, ByDLPack, memoryview, lambda x: array.array("f", x.flat)])
def test_any_array_is_an_argument(wrap):
    for result in nki.jit(plus_cores)(wrap(X)), sim.run(plus_cores, (wrap(X),)).outputs:
        assert (type(result), result.tolist()) == (np.ndarray, (X + 1).tolist())
