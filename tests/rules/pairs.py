"""How a rule's example is written: one kernel that is faulty if `bad`, and else its valid twin."""

import inspect
import runpy
import textwrap
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from trnlab import sim
from trnlab.sim import nki
from trnlab.trace.rules import Rule, find

nisa, nl = nki.isa, nki.language
X = np.random.default_rng(0).integers(1, 9, (64, 64)).astype(np.float32)


@dataclass
class Example:
    rule: Rule
    findings: Callable
    """Of `bad` and a temporary folder."""
    line: int | None = None
    """Where the fault is reported, if that is a line of the example."""
    lenient: bool = False
    """Whether it shows the rule's `warning_if`."""


EXAMPLES = []


def example(rule, kernel=None, *, x=X, lenient=False, nki="0.7", jit=None, line=None, **options):
    """Add `kernel(bad)` or `kernel(x, bad)`, as a lambda or by decorating it. `options` are those of `sim.run`.

    The fault is on the lambda's line, on the line marked `# fault`, or else on the `def`; or it is where `line`, a
    class, is defined. `x` may be a function of `bad`, and `jit(kernel, bad)` makes the jitted kernel.
    """

    def add(kernel):
        def findings(bad, folder):
            takes_x = "x" in inspect.signature(kernel).parameters
            args = (x(bad) if callable(x) else x.copy(), bad) if takes_x else (bad,)
            return sim.run(jit(kernel, bad) if jit else kernel, args, nki=nki, **options).findings

        EXAMPLES.append(Example(find(rule), findings, faulty_line(line or kernel), lenient))

    return add if kernel is None else add(kernel)


def source_example(rule, faulty, twin="pass", nki="0.6"):
    """For a rule that is read from the source. Each text is a kernel's body, and the fault is on its marked line."""

    def findings(bad, folder):
        path = folder / f"{'faulty' if bad else 'twin'}.py"
        body = textwrap.indent(textwrap.dedent(faulty if bad else twin).strip(), "    ")
        path.write_text(f"from trnlab.sim.nki import isa as nisa, language as nl\ndef kernel(n):\n{body}\n")
        return sim.run(runpy.run_path(str(path))["kernel"], (2,), nki=nki).findings

    marked = _numbers(faulty.strip().splitlines(), 3, "# fault") or [3]
    EXAMPLES.append(Example(find(rule), findings, marked[0]))


def lab_example(rule, lenient=False):
    """For a rule that `sim.run` does not report: decorate a function of `bad` and a folder that gives the findings."""
    return lambda findings: EXAMPLES.append(Example(find(rule), findings, lenient=lenient))


def faulty_line(code):
    if code.__name__ == "<lambda>":
        return code.__code__.co_firstlineno
    lines, first = inspect.getsourcelines(code)
    return (_numbers(lines, first, "# fault") or _numbers(lines, first, "def ") or [first])[0]


def _numbers(lines, first, mark):
    return [number for number, text in enumerate(lines, first) if mark in text]


def tile(shape=(32, 8), dtype="float32"):
    """Written, and so fit to be an input."""
    zeros = nl.ndarray(shape, dtype)
    nisa.memset(zeros, 0)
    return zeros


def full(value, shape=(32, 8), dtype="float32"):
    return nl.full(shape, value, dtype)


def psum(shape=(8, 8), dtype="float32"):
    return nl.ndarray(shape, dtype, nl.psum)


def filled_psum(shape=(32, 8)):
    return nl.zeros(shape, "float32", nl.psum)


def hbm(shape=(32, 8), dtype="float32"):
    return nl.shared_constant(np.zeros(shape, getattr(nl, dtype).storage))


def output(shape=(64, 64), dtype="float32"):
    return nl.ndarray(shape, dtype, nl.shared_hbm)


def stored(values):
    out = output(values.shape, values.dtype)
    nisa.dma_copy(out, nl.copy(values) if values.buffer == nl.psum else values)
    return out


def indices(*rows, dtype="uint32"):
    """One for each partition."""
    return nl.load(nl.shared_constant(np.array(rows, dtype)[:, None]))


def rows(tensor, index, count=None):
    """The rows of a matrix in HBM that a tile names."""
    width = tensor.shape[1]
    return tensor.ap([[width, count or index.shape[0]], [1, width]], vector_offset=index, indirect_dim=0)
