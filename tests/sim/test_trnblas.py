"""trnblas's kernels, which were written for AWS's simulator, run unmodified on this one."""

import importlib

import numpy as np
import pytest
import torch

from trnlab import sim

RNG = np.random.default_rng(0)
OCCUPIED, VIRTUAL = -1 - RNG.random(2, np.float32), 1 + RNG.random(128, np.float32)
FACTORS = RNG.standard_normal((2, 128, 200), np.float32) / 8


@pytest.fixture(scope="module")
def blas():
    sim.install()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRNBLAS_USE_SIMULATOR", "1")
        patch.setenv("TRNBLAS_REQUIRE_NKI", "1")
        return importlib.import_module("trnblas.nki.dispatch")


def simulated(function, *args):
    """Its result, which must come from kernels with no error finding."""
    with sim.record() as launches:
        result = function(*(torch.from_numpy(arg) if isinstance(arg, np.ndarray) else arg for arg in args))
    assert launches
    assert [error for launch in launches for error in launch.errors] == []
    return result.numpy()


def integers(*shape):
    """Small enough for sums of their products to be exact in float32."""
    return np.random.default_rng(shape).integers(-8, 9, shape).astype(np.float32)


def pair_energy(i, j):
    """Second-order Møller-Plesset energy of two occupied orbitals, in float64."""
    amplitudes = FACTORS[i].astype(np.float64) @ FACTORS[j].T
    gaps = float(OCCUPIED[i]) + float(OCCUPIED[j]) - VIRTUAL[:, None].astype(np.float64) - VIRTUAL
    return np.sum(amplitudes * (2 * amplitudes - amplitudes.T) / gaps)


def total_energy():
    return sum(pair_energy(i, j) for i in range(2) for j in range(2))


@pytest.mark.parametrize(("m", "k", "n"), [(128, 128, 512), (200, 137, 600)], ids=["one-tile", "padded"])
def test_gemm(blas, m, k, n):
    a, b = integers(m, k), integers(k, n)
    np.testing.assert_array_equal(simulated(blas.nki_gemm, a, b), a @ b)


@pytest.mark.parametrize("tile_m", [64, 128])
@pytest.mark.parametrize("tile_n", [128, 256, 512])
def test_each_gemm_that_the_autotuner_can_choose(blas, tile_m, tile_n):
    a, b = integers(128, 256), integers(256, 1024)
    np.testing.assert_array_equal(simulated(blas._get_gemm_kernel(tile_m, 128, tile_n), a, b), a @ b)


def test_syrk(blas):
    a = integers(150, 260)
    np.testing.assert_array_equal(simulated(blas.nki_syrk, a), a @ a.T)


def test_trsm(blas):
    lower, x = np.tril(integers(384, 384), -1) / 512 + np.eye(384, dtype=np.float32), integers(384, 16)
    np.testing.assert_allclose(simulated(blas.nki_trsm, lower, lower @ x, "left", "lower"), x, atol=1e-4)


def test_energy_from_amplitudes(blas):
    rows = FACTORS.reshape(256, 200)
    energy = simulated(blas.nki_mp2_energy, rows @ rows.T, OCCUPIED, OCCUPIED, VIRTUAL)
    assert energy == pytest.approx(total_energy(), rel=1e-5)


def test_energy_of_one_pair(blas):
    energy = simulated(blas.nki_fused_gemm_energy, *FACTORS, *map(float, OCCUPIED), VIRTUAL)
    assert energy == pytest.approx(pair_energy(0, 1), rel=1e-5)


@pytest.mark.parametrize("function", ["nki_batched_pair_energy", "_nki_batched_pair_energy_chunked_impl"])
def test_energy_of_all_pairs(blas, function):
    assert simulated(getattr(blas, function), FACTORS, OCCUPIED, VIRTUAL) == pytest.approx(total_energy(), rel=1e-5)
