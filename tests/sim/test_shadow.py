"""The shadow's short cuts against a plain array of codes."""

import numpy as np
import pytest

from trnlab import sim
from trnlab.sim.nki import language as nl
from trnlab.sim.state.shadow import Shadow


def random_columns(rng, front):
    """Often the next block from the left, as a kernel's loop would take it."""
    start = front if front < 12 and rng.random() < 0.7 else int(rng.integers(12))
    return slice(start, int(rng.integers(start, 12)) + 1, 2 if rng.random() < 0.1 else 1)


@pytest.mark.parametrize("buffer", [nl.sbuf, nl.shared_hbm])
@pytest.mark.parametrize("rows", [1, 3])
def test_any_sequence_of_writes_reads_back(buffer, rows):
    rng = np.random.default_rng(0)

    def one_sequence(tensor):
        shadow, plain, front = Shadow(2 * tensor.size, 255), np.full(tensor.shape, 255), 0
        for _ in range(6):
            region = slice(int(rng.integers(rows)) if rng.random() < 0.1 else 0, rows), random_columns(rng, front)
            code, front = int(rng.choice([0, 0, 0, 0, 7, 255])), region[1].stop
            where = rng.random(plain[region].shape) < 0.5 if rng.random() < 0.1 else None
            shadow.set(tensor[region].bind(), code, where)
            plain[region] = code if where is None else np.where(where, code, plain[region])
            seen = slice(None), random_columns(rng, int(rng.choice([0, front])))
            np.testing.assert_array_equal(shadow.get(tensor[seen].bind()), plain[seen])
        np.testing.assert_array_equal(shadow.get(tensor.bind()), plain)

    def kernel():
        for _ in range(100):
            one_sequence(nl.ndarray((rows, 12), nl.bfloat16, buffer=buffer))

    sim.run(kernel).raise_on_error()
