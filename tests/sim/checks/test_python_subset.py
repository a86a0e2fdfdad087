import runpy
import textwrap

import numpy as np
import pytest

from trnlab import sim

HEADER = """\
import functools, math
from dataclasses import dataclass
import nki, nki.isa as nisa, nki.language as nl

def copied(x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    nisa.dma_copy(out, x)
    return out
"""
X = np.ones((2, 3), np.float32)


@pytest.fixture
def launch_of(tmp_path):
    """Runs `kernel` of a source text; gives the launch and the marks, as (line, text after `# `)."""

    def launch(source, header=HEADER, args=(X,)):
        sim.install()
        path = tmp_path / "kernel.py"
        path.write_text(header + textwrap.dedent(source))
        lines = enumerate(path.read_text().splitlines(), 1)
        marks = [(number, line.partition("# ")[2]) for number, line in lines if "# " in line]
        return sim.run(runpy.run_path(str(path))["kernel"], args, nki="0.6"), marks

    return launch


def test_every_construct_is_listed_at_once_in_helpers_too(launch_of):
    launch, marks = launch_of("""
        def inner(*sizes):  # warning
            return [size for size in sizes]  # warning

        @functools.cache
        def outer(a, *, b=2):  # error
            return inner(a, b)

        @dataclass
        class Plan(nl.NKIObject):
            def used(self, *, n=1):  # error
                return n
            def unused(self, *, n=1):
                return n

        def never_mentioned(*, n):
            return n

        @nki.jit
        def kernel(x, bias=None):
            if bias is None:  # warning
                pick = lambda n: n  # warning
            for _ in range(outer(**{"a": 1})[0]):  # warning
                Plan().used()
            for start, stop in ((0, 1),):  # warning
                pass
            try:  # warning
                math.sqrt(4)
            finally:
                return copied(x)
    """)
    assert sorted((finding.line, finding.severity) for finding in launch.findings) == marks
    assert {finding.kind for finding in launch.findings} == {"unsupported-python"}
    np.testing.assert_array_equal(launch.outputs, X)


def test_helpers_are_followed_through_closures_partials_and_jit(launch_of):
    launch, marks = launch_of("""
        @nki.jit
        def jitted(x, *, unused=0):  # error
            return copied(x)

        def build():
            def enclosed(x, *, unused=0):  # error
                return jitted(x)
            step = functools.partial(enclosed, unused=1)
            def kernel(x):
                return step(x)
            return nki.jit(kernel)

        kernel = build()
    """)
    assert [(finding.line, finding.severity) for finding in launch.findings] == marks


def test_plain_nki_has_no_finding(launch_of):
    launch, _ = launch_of("""
        @dataclass(frozen=True)
        class Plan(nl.NKIObject):
            rows: int
            columns = 1

        @nki.jit
        def kernel(x: nl.ndarray, sizes: tuple[int, ...] = (1, 2)):
            plan = Plan(rows=math.ceil(1.5), columns=3)
            assert (plan.rows, plan.columns) == x.shape, f"{x.shape}"
            def body(i):
                pass
            nl.fori_loop(0, 2, body)
            return copied(x)
    """)
    assert launch.findings == []


def test_a_list_argument_is_an_error_at_the_def(launch_of):
    launch, marks = launch_of(
        "@nki.jit\ndef kernel(x, sizes):  # list-argument\n    return copied(x)", args=(X, [1, 2])
    )
    assert [(error.line, error.rule) for error in launch.errors] == marks


def test_helpers_are_followed_through_tables_defaults_and_objects(launch_of):
    launch, marks = launch_of("""
        def listed(x, *, unused=0):  # error
            return x

        def default(x, *, unused=0):  # error
            return x

        def field(x, *, unused=0):  # error
            return x

        TABLE = {"steps": (listed,), "object": nl.NKIObject(step=field)}

        def kernel(x, last=default):
            return copied(last(TABLE["steps"][0](TABLE["object"].step(x))))
    """)
    assert [(finding.line, finding.severity) for finding in launch.findings] == marks


def test_a_helper_may_come_as_an_argument(launch_of):
    def step(x, *, unused=0):
        return x

    launch, _ = launch_of("def kernel(x, step):\n    return copied(step(x))", args=(X, step))
    assert [(error.file, error.line) for error in launch.errors] == [(__file__, step.__code__.co_firstlineno)]


LEGACY_HEADER = """\
import neuronxcc.nki as nki
import neuronxcc.nki.language as nl
from neuronxcc.nki.language import load
from neuronxcc.nki.typing import tensor
HALF = nl.tile_size.pmax // 2
"""


@pytest.mark.parametrize("decorator", ["@nki.jit", "@nki.jit(mode='simulation')", "@nki.baremetal", ""])
@pytest.mark.parametrize("use", ["nl.ndarray(x.shape, dtype=x.dtype)", "load(x)", "nl.mgrid[0:HALF, 0:2]"])
def test_a_legacy_kernel_gets_one_finding_with_the_guide(launch_of, decorator, use):
    source = f"{decorator}\ndef kernel(x: tensor[2, 3]):\n    a = {use}  # error\n    return nl.store(a, a)"
    launch, marks = launch_of(source, LEGACY_HEADER)
    assert [(finding.line, finding.severity) for finding in launch.findings] == marks
    assert launch.findings[0].kind == "legacy-api"
    assert "nki/migration" in launch.findings[0].message
    assert launch.outputs is None


@pytest.mark.parametrize(
    "use", ["nl.arange(2)", "nisa.dma_copy(x, x, mask=True)", "nisa.nc_matmul(stationary=x, moving=x)"]
)
def test_retired_forms_in_a_current_kernel_are_legacy_findings(launch_of, use):
    launch, marks = launch_of(f"def kernel(x):\n    {use}  # legacy-api")
    assert [(finding.line, finding.kind) for finding in launch.findings] == marks
