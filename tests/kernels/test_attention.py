import dataclasses

import pytest
import torch

from tests.kernels.edits import edited, run_case
from trnlab import sim
from trnlab_kernels import ops

sim.install()
from trnlab.suites import attention as suite  # noqa: E402

# (B, S, keys, d)
SHAPES = {
    "smallest": (1, 1, 1, 1),
    "one-tile-split-over-cores": (1, 77, 77, 40),
    "odd-batch-ragged": (3, 129, 129, 80),
    "head-in-two-parts": (1, 256, 1100, 160),
    "largest-head": (2, 130, 130, 256),
    "bands-cut-by-the-cores": (3, 700, 2500, 24),
    "several-sections": (1, 140, 11000, 256),
}


def inputs(batch, length, keys, head, dtype=torch.float32):
    generator = torch.Generator().manual_seed(0)
    sizes = (batch, head, length), (batch, head, keys), (batch, keys, head)
    return [torch.randn(size, generator=generator).bfloat16().to(dtype) for size in sizes]


def check(q, k, v, scale, rounding):
    """Against torch in float64. Each weight and the result are rounded once."""
    with sim.record() as launches:
        result = ops.sd_attention(q, k, v, scale)
    assert launches[0].findings == []
    assert result.dtype == q.dtype
    exact = torch.nn.functional.scaled_dot_product_attention(q.double().mT, k.double().mT, v.double(), scale=scale).mT
    torch.testing.assert_close(result.double(), exact, atol=rounding * float(v.abs().max()), rtol=rounding)
    return launches[0]


@pytest.mark.parametrize("lnc", ["1", "2"])
@pytest.mark.parametrize(("dtype", "rounding"), [(torch.float32, 2**-11), (torch.bfloat16, 2**-8)])
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_matches_torch(shape, dtype, rounding, lnc, monkeypatch):
    monkeypatch.setenv("NEURON_LOGICAL_NC_CONFIG", lnc)
    launch = check(*inputs(*shape, dtype), 0.25, rounding)
    multiplying = {step.core for step in launch.trace.instructions if step.op == "nc_matmul"}
    assert len(multiplying) == min(int(lnc), shape[1])


@pytest.mark.parametrize("size", [1.001, 1e-20, 1e20])
def test_float32_keeps_its_range_in_16_bit_products(size):
    q, k, v = inputs(1, 130, 300, 128)
    launch = check(q * 4.004 * size, k / size, v * size, 0.125, 2**-11)
    products = [step for step in launch.trace.instructions if step.op == "nc_matmul"]
    assert {step.operands[role].dtype.itemsize for step in products for role in ("stationary", "moving")} == {2}


def test_many_weights_too_small_for_float16_still_count():
    k, v = torch.full((1, 1, 50_000), -17.5), torch.ones(1, 50_000, 1)  # each weighs 2.5e-8, and all of them 1.3e-3
    k[0, 0, 0], v[0, 0, 0] = 0, 0
    check(torch.ones(1, 1, 1), k, v, 1.0, 2**-11)


def test_float32_can_be_multiplied_in_full():
    q, k, v = (x * 1.001 for x in inputs(1, 200, 1200, 64))  # so that they need more than 11 bits
    with sim.record() as launches:
        result = ops.sd_attention(q, k, v, tfloat32=False)
    assert launches[0].findings == []
    assert {tile.dtype for step in launches[0].trace.instructions for tile in step.writes} == {"float32"}
    exact = torch.nn.functional.scaled_dot_product_attention(q.double().mT, k.double().mT, v.double(), scale=0.125).mT
    torch.testing.assert_close(result.double(), exact, atol=2e-6, rtol=0)


def test_more_queries_than_stay_on_chip_between_sections():
    check(*inputs(1, 2200, 4200, 130), 0.25, 2**-11)


@pytest.mark.parametrize("target", ["trn1", "trn3"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_other_chips(target, dtype, monkeypatch):
    monkeypatch.setenv("NEURON_PLATFORM_TARGET_OVERRIDE", target)
    check(*inputs(1, 200, 1200, 64, dtype), 0.125, 2**-11)


@pytest.mark.parametrize("scale", [64.0, -64.0, 0.0, 2.0**23])
@pytest.mark.parametrize(("dtype", "rounding"), [(torch.float32, 2**-11), (torch.bfloat16, 2**-8)])
def test_scores_of_any_size_and_sign(scale, dtype, rounding):
    check(*inputs(1, 130, 300, 16, dtype), scale, rounding)


def test_scores_never_reach_hbm():
    launch = check(*inputs(1, 512, 512, 32), 0.125, 2**-11)
    assert launch.estimate.hbm_bytes == 4 * (512 * 32 * 4)


@pytest.mark.parametrize(
    ("change", "error", "cause"),
    [
        (lambda q, k, v: (q, k, v.mT), ValueError, r"v \(1, 4, 8\)"),
        (lambda q, k, v: (q[0], k[0], v[0]), ValueError, "needs q"),
        (lambda q, k, v: (q, k.numpy(), v), TypeError, "k must be a torch tensor, not ndarray"),
        (lambda q, k, v: (q.double(), k.double(), v.double()), TypeError, "float64"),
        (lambda q, k, v: (q, k.bfloat16(), v), TypeError, "bfloat16"),
        (lambda q, k, v: inputs(1, 8, 8, 257), ValueError, "257"),
        (lambda q, k, v: (q, k[:, :, :0], v[:, :0]), ValueError, "at least one key"),
    ],
)
def test_bad_input_is_named(change, error, cause):
    with pytest.raises(error, match=cause):
        ops.sd_attention(*change(*inputs(1, 8, 8, 4)))


PLANTED = {
    "usual-scale": ("scale: float = 0.125", "scale: float = 40**-0.5"),
    "scores-ignored": ("nl.multiply, scale,", "nl.multiply, 0.0,"),
    "last-key-tile-dropped": ("if chunk.count % P_MAX > 0:", "if False:"),
    "last-query-tile-dropped": ("tiles = ceil_div(length, height)", "tiles = length // height"),
    "last-query-dropped": ("stop = min(length,", "stop = min(length - 1,"),
}


@pytest.mark.parametrize("edit", [None, *PLANTED.values()], ids=["unchanged", *PLANTED])
def test_the_suite_catches_planted_bugs(edit, tmp_path, monkeypatch):
    monkeypatch.setattr(suite, "sd_attention", edited(tmp_path, "attention", *filter(None, [edit])).sd_attention)
    result = run_case(tmp_path, lambda rng: suite.peaked.function(rng, (3, 333, 40), "bfloat16"))
    assert result.status == ("passed" if edit is None else "failed")


def test_only_uniform_inputs_are_a_weak_gate(tmp_path):
    def kinds(function):
        result = run_case(tmp_path, lambda rng: dataclasses.replace(function(rng), budget_us=None))
        return [finding.kind for finding in result.findings]

    assert kinds(lambda rng: suite.uniform.function(rng, (1, 4096, 128), "bfloat16")) == ["weak-gate"]
    assert kinds(lambda rng: suite.normal.function(rng, (3, 333, 40), "bfloat16")) == []
