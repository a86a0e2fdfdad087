"""Estimated trn2 times of the attention and vocabulary-mask kernels, beside their targets. None is a measurement."""

import argparse
import importlib
import sys
from pathlib import Path

import numpy as np

from trnlab import sim

DMA_BYTES_PER_US = 368_000
VECTOR_ELEMENTS_PER_US = 128 * 960


def estimates(kernel, *args, **kwargs):
    return [sim.run(kernel, args, kwargs, lnc=lnc, arithmetic=False).estimate for lnc in (1, 2)]


def attention_cte(repositories, v):
    """nki-library's kernel with no causal mask, and with the layouts of `sd_attention`."""
    sys.path.insert(0, str(repositories / "nki-library/src/nkilib_src"))
    kernel = importlib.import_module("nkilib.core.attention.attention_cte").attention_cte
    return estimates(kernel, v.mT, v.mT, v, scale=1.0, causal_mask=False, tp_q=False, tp_k=False, tp_out=True)


def main(argv):
    parser = argparse.ArgumentParser()
    parser.add_argument("--repositories", type=Path, help="the folder that holds a clone of nki-library")
    repositories = parser.parse_args(argv).repositories
    sim.install()
    from trnlab.suites.attention import PUBLISHED_US, sd_attention
    from trnlab.suites.vocab_mask import SHARDS, vocab_mask

    for (shape, dtype), budget in PUBLISHED_US.items():
        v = np.zeros(shape, dtype)
        one, two = estimates(sd_attention, v.mT, v.mT, v)
        gain = (one.latency_us - one.launch_us) / (two.latency_us - two.launch_us)
        print(
            f"sd_attention {shape} {dtype}: estimated {one.latency_us:.0f} µs at LNC 1 (at most {one.high_us:.0f}, "
            f"budget {budget}, {one.bottleneck}-bound), {two.latency_us:.0f} µs at LNC 2, "
            f"{gain:.2f} times faster launch aside"
        )
        if repositories:
            theirs = " and ".join(f"{estimate.latency_us:.0f}" for estimate in attention_cte(repositories, v))
            print(f"    attention_cte: estimated {theirs} µs at LNC 1 and 2")
    v = np.zeros((1, 4096, 128), "float32")
    full = sim.run(sd_attention, (v.mT, v.mT, v), {"tfloat32": False}, arithmetic=False).estimate
    print(f"sd_attention {v.shape} multiplied in full float32: estimated {full.latency_us:.0f} µs at LNC 1")
    ids = np.zeros((131_072, 1), np.int32)
    for shard in ("padded", "llama3"):
        one, two = estimates(vocab_mask.get_masked_input_and_mask, ids, *SHARDS[shard])
        floor = max(one.hbm_bytes / DMA_BYTES_PER_US, ids.size / VECTOR_ELEMENTS_PER_US)
        first, second = (estimate.latency_us - estimate.launch_us for estimate in (one, two))
        print(
            f"mask of {ids.size:,} ids, shard {shard}, launch aside: estimated {first:.1f} µs at LNC 1, "
            f"{first / floor:.1f} times the floor of {floor:.1f} µs (aim 2); {second:.1f} µs at LNC 2"
        )


if __name__ == "__main__":
    main(sys.argv[1:])
