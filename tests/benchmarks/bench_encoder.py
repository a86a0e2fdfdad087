"""Estimated trn2 times of a GTE layer, fused and as separate kernels, beside its targets. None is a measurement."""

import sys

import ml_dtypes
import numpy as np

from trnlab import sim
from trnlab.suites.encoder import SHAPES
from trnlab.timing import cost_table

HIDDEN, HEADS, INNER, EPS = 768, 12, 3072, 1e-12
VECTOR = np.zeros(HIDDEN, np.float32)
NORM = (VECTOR, VECTOR, EPS)


def zeros(*shape):
    return np.zeros(shape, ml_dtypes.bfloat16)


def estimate(lnc, kernel, *args):
    launch = sim.run(kernel, args, lnc=lnc, arithmetic=False)
    assert not launch.findings, launch.findings
    return launch.estimate


def fused(length, batch, lnc):
    from trnlab_kernels.encoder import attention, mlp, norm

    x, table, up = zeros(batch * length, HIDDEN), zeros(1, HIDDEN // HEADS, length), zeros(INNER, HIDDEN)
    inputs = zeros(batch, length, HIDDEN), np.ones((batch, 1, length), np.uint8)
    return {
        "attn_block": estimate(
            lnc, attention.attn_block, *inputs, *[zeros(HIDDEN, HIDDEN), VECTOR] * 4, HEADS, table, table
        ),
        "res_ln": estimate(lnc, norm.res_ln, x, x, *NORM),
        "gated_mlp_ln": estimate(lnc, mlp.gated_mlp_ln, x, up, up, zeros(HIDDEN, INNER), VECTOR, *NORM, True),
    }


def separate(length, batch, lnc):
    """RoPE and the changes of layout are left out, which favours this side."""
    from tests.benchmarks import unfused_encoder as unfused
    from trnlab_kernels.encoder import norm

    def linear(outputs, inputs):
        return estimate(
            lnc, unfused.linear, zeros(tokens, inputs), zeros(outputs, inputs), np.zeros(outputs, np.float32)
        )

    tokens = batch * length
    res_ln = estimate(lnc, norm.res_ln, zeros(tokens, HIDDEN), zeros(tokens, HIDDEN), *NORM)
    attention = estimate(lnc, unfused.attention, zeros(batch, length, 3 * HIDDEN), HEADS)
    gate = estimate(lnc, unfused.gate, zeros(tokens, 2 * INNER))
    return {
        "attn_block": [linear(3 * HIDDEN, HIDDEN), attention, linear(HIDDEN, HIDDEN)],
        "res_ln": [res_ln],
        "gated_mlp_ln": [linear(2 * INNER, HIDDEN), gate, linear(HIDDEN, INNER), res_ln],
    }


def share_of_peak(length, batch, lnc, time_us):
    """It counts the model's own products, not the extra ones with which the kernel rotates."""
    flops = 2 * batch * length * HIDDEN * (4 * HIDDEN + 2 * length + 3 * INNER)
    return flops / time_us / cost_table("trn2").chip.peak_rates(lnc)[1]


def gain(one, two):
    return (one.latency_us - one.launch_us) / (two.latency_us - two.launch_us)


def main(argv):
    sim.install()
    print("One GTE layer, estimated, with its launches. Share of the peak: at least 60% at (256, 32), aim 75%.")
    layers = {(shape, lnc): fused(*shape, lnc) for shape in SHAPES for lnc in (1, 2)}
    for (shape, lnc), blocks in layers.items():
        total = sum(block.latency_us for block in blocks.values())
        parts = ", ".join(f"{name} {block.latency_us:.0f}" for name, block in blocks.items())
        print(f"  {shape} at LNC {lnc}: {total:.0f} µs ({parts}), {share_of_peak(*shape, lnc, total):.1%} of the peak")
    print("LNC 2 over LNC 1, launch aside. At least 1.5 for a compute-bound block over 200 µs.")
    for shape in SHAPES:
        one, two = layers[shape, 1], layers[shape, 2]
        print(f"  {shape}: " + ", ".join(f"{name} {gain(one[name], two[name]):.2f}" for name in one))
    print(f"The same work as separate kernels, at {SHAPES[0]}. Fused must be faster.")
    for lnc in (1, 2):
        apart = {name: sum(e.latency_us for e in launches) for name, launches in separate(*SHAPES[0], lnc).items()}
        together = {name: block.latency_us for name, block in layers[SHAPES[0], lnc].items()}
        parts = ", ".join(f"{name} {time:.0f}" for name, time in apart.items())
        ratio = sum(apart.values()) / sum(together.values())
        print(f"  LNC {lnc}: {sum(apart.values()):.0f} µs ({parts}); fused is {ratio:.2f} times faster")


if __name__ == "__main__":
    main(sys.argv[1:])
