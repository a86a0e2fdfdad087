"""The Python that kernels are written in, and the forms of earlier NKIs."""

import numpy as np

from tests.rules.pairs import example, hbm, nisa, nl, source_example, tile
from trnlab.sim import nki

source_example("* expansion", "max(*(n, 1))", "max(n, 1)")
source_example("** expansion", "dict(**{'a': n})", "dict(a=n)")
source_example(":=", "print(m := n)", "m = n")
source_example("`@`", "m = n > 2 and n @ n", "m = n > 2 and n * n")
source_example("`is`", "m = n is None", "m = n == None")
source_example("a *args or **kwargs parameter", "def f(*sizes): pass", "def f(sizes): pass")
source_example("a dict comprehension", "m = {str(i): i for i in range(n)}", "m = {'0': 0}")
source_example("a generator expression", "sum(i for i in range(n))", "sum(range(n))")
source_example("a dict with integer keys", "m = {1: n}", "m = {'1': n}")
source_example("an inner function", "def f(): pass", nki="0.5")
source_example("inner-function-called", "def f(i): pass\nf(0)  # fault", "def f(i): pass\nnl.fori_loop(0, n, f)")
source_example("unpacking into subscripts", "m = [0, 0]\nm[0], m[1] = n, n  # fault", "a, b = n, n")
source_example("a lambda", "f = lambda: n")
source_example("a list comprehension", "m = [i for i in range(n)]", "m = list(range(n))")
source_example("a set", "m = {n}", "m = (n,)")
source_example("a set comprehension", "m = {i for i in range(n)}", "m = tuple(range(n))")
source_example("an import inside a function", "import math")
source_example("else on a loop", "for i in range(n): pass\nelse: pass", "for i in range(n): pass")
source_example("global", "global m")
source_example("keyword-only-parameter", "def f(*, size): pass", "def f(size): pass")
source_example("match", "match n:\n    case 2: pass", "if n == 2: pass")
source_example("nonlocal", "def f():\n    nonlocal n  # fault", "def f():\n    return n")
source_example("try", "try: pass\nfinally: pass")
source_example("unpacking in a for statement", "for a, b in ((n, n),): pass", "for pair in ((n, n),): pass")
source_example("yield", "def f():\n    yield n  # fault", "def f():\n    return n")
source_example("yield from", "def f():\n    yield from ()  # fault", "def f():\n    return ()")


class Plain:
    pass


class Compiled(nl.NKIObject):
    pass


def given(x, bad):
    return None


def makes_plain(bad):
    Plain()


@example("class base", jit=lambda kernel, bad: makes_plain if bad else kernel, nki="0.6", line=Plain)
def _(bad):
    Compiled()


example("list-argument", given, x=lambda bad: [1, 2] if bad else (1, 2))
example("register-as-number", lambda bad: len(range(nisa.register_alloc(2) if bad else 2)))
example("scalar-as-condition", lambda bad: bool((nisa.scalar_load(tile((1, 1), "int32")) if bad else 0) > 1))
example("tensor-as-array", lambda bad: np.asarray(tile() if bad else tile().shape).shape)
example("tensor-as-value", lambda bad: float(tile((1, 1)) if bad else 1))
example("tensor-operator", lambda bad: (tile() ** 2 if bad else nl.square(tile())).shape)
example("tensor-operator", lambda bad: (tile() + 2 if bad else nl.add(tile(), 2)).shape, lenient=True)
example("tile-as-condition", lambda bad: 1 if tile((1, 1 if bad else 8)) else 0)
example("python-exception", lambda bad: 1 // (1 - bad))

example("block-axes", lambda bad: nl.ndarray((2, nl.par_dim(32), 8) if bad else (32, 2, 8), "float32").shape)
example("dtype-keyword", lambda bad: nisa.tensor_copy(tile(), tile(), **({"dtype": "float32"} if bad else {})))
example("earlier-nki", lambda bad: len(nl.arange(8) if bad else range(8)))
example("grid-axis", lambda bad: nl.program_id(int(bad)))
example("numpy-operator", lambda bad: nisa.tensor_scalar(tile(), tile(), np.add if bad else nl.add, 1.0))
example("par-dim", lambda bad: nl.ndarray((nl.par_dim(32) if bad else 32, 8), "float32").shape)
example("retired-signature", lambda bad: nisa.dma_copy(tile(), hbm(), **({"mask": None} if bad else {})))


def decorated(bad):
    return None


example("platform-target", decorated, jit=lambda f, bad: nki.jit(f, **({"platform_target": "trn2"} if bad else {})))
