"""Kernels called from JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from kernels import Affine, accumulate, add, affine, scale

from trnlab import sim

X = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.mark.parametrize("wrap", [lambda function: function, jax.jit], ids=["eager", "jit"])
def test_results_are_jax_arrays_and_arguments_never_change(wrap):
    def function(total, x):
        new, sums = accumulate(total, affine(x, Affine(bias=X, factor=2.0)))
        return scale(new + sums, 1.0, dtype=jnp.bfloat16)

    total = jnp.ones((3, 4))
    with sim.record() as launches:
        result = wrap(function)(total, jnp.asarray(X)).block_until_ready()
    assert (isinstance(result, jax.Array), result.dtype, len(launches)) == (True, jnp.bfloat16, 3)
    assert result.tolist() == (1 + 3 * X + 3 * X.sum(1, keepdims=True)).tolist()
    assert (total == 1).all()


def test_vmap_and_a_custom_gradient():
    plus = jax.custom_vjp(lambda a, b: add(a, b))
    plus.defvjp(lambda a, b: (plus(a, b), None), lambda _, gradient: (gradient, scale(gradient, 1.0)))
    gradient = jax.jit(jax.vmap(jax.grad(lambda x: (plus(x, x) * x).sum())))
    assert gradient(jnp.stack([X, -X])).tolist() == [(4 * X).tolist(), (-4 * X).tolist()]
