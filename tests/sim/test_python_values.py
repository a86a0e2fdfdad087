"""A kernel's Python has no values of tensors. Printing them, and looking from a debugger, is fine."""

import io
import math
import pdb

import numpy as np
import pytest

from tests.sim.variants.tiles import stored
from trnlab import sim
from trnlab.sim.nki import isa as nisa
from trnlab.sim.nki import language as nl

X = np.full((4, 8), 7.25, np.float32)
READS = [
    *(f"np.{name}(t)" for name in ("mean", "asarray", "array", "median", "linalg.norm", "sum", "max", "exp", "isnan")),
    *(f"{name}(t[0, 0])" for name in ("float", "int", "bool", "complex", "round", "math.floor", "np.float32", "range")),
    "np.asarray(x)",
    "np.array_equal(t, X)",
    "np.concatenate([t, t])",
    "np.array(list(t))",
    "np.from_dlpack(t)",
    "X.copy().__setitem__(..., t)",
    "[float(value) for value in x[0]]",
    "bool(t)",
    "any(t)",
    "max(x[0])",
    "7.25 in t",
    "1 if t[0, 0] else 2",
    "not x[0, 0]",
    "t[0, 0] == 0",
    "0.0 != x[1, 1]",
    "t > 0",
    "t.item()",
    "t.tolist()",
]
NO_READS = [
    "np.shape(t), np.ndim(t), np.size(t), np.isscalar(t), len(t), np.prod(t.shape)",
    "[row.shape for row in t]",
    "1 if t else 2, 1 if x[0] else 2, bool(x)",
    "t == None, t != None, t == 1.0, t in (x, None), {t: 1}[t]",
    "np.float32(2) * t",
    "nisa.activation(t[0], nl.exp, t[0], bias=t[0, 0], scale=t[0, 1], reduce_op=nl.add, reduce_res=t[0, 2], "
    "reduce_cmd=nisa.reduce_cmd.reset_reduce)",
]


def launch(expression, **names):
    source = f"def kernel(x):\n    t = nl.load(x)\n    {expression}\n    return stored(t)"
    names |= {"np": np, "nl": nl, "nisa": nisa, "math": math, "stored": stored, "X": X}
    exec(compile(source, "kernel.py", "exec"), names)
    return sim.run(names["kernel"], (X,))


def assert_refused(result):
    assert {(error.kind, error.file, error.line) for error in result.errors} == {("unsupported-python", "kernel.py", 3)}


@pytest.mark.parametrize("expression", READS)
def test_reading_values_is_an_error_on_its_line(expression):
    assert_refused(launch(expression))


@pytest.mark.parametrize("function", ["as_tensor", "tensor", "asarray", "from_dlpack"])
def test_torch_cannot_read_them_either(function):
    torch = pytest.importorskip("torch")
    for tensor in "tx":
        assert_refused(launch(f"torch.{function}({tensor})", torch=torch))


@pytest.mark.parametrize("expression", NO_READS)
def test_asking_what_a_tensor_is_reads_no_values(expression):
    assert launch(expression).errors == []


def test_a_test_of_a_whole_tile_of_one_element_may_only_ask_whether_it_was_given():
    findings = launch("1 if nl.copy(t[0, 0]) else 2").findings
    found = [(finding.severity, finding.rule) for finding in findings]
    assert found == [("warning", "tile-as-condition"), ("warning", "unread-result")]


@pytest.mark.parametrize("expression", ["print(t)", "print(f'{t} {x!r}')", "print([t])", "nl.device_print('t', t)"])
def test_printing_shows_the_values(expression, capsys):
    assert launch(expression).findings == []
    assert "7.25" in capsys.readouterr().out


def test_a_debugger_may_look_but_does_not_excuse_the_kernel():
    def debugged(rest):
        commands, shown = io.StringIO("p np.asarray(t).sum(), float(t[0, 0]), np.mean(x)\nc\n"), io.StringIO()
        debugger = pdb.Pdb(stdin=commands, stdout=shown, nosigint=True, readrc=False)
        result = launch(f"debugger.set_trace(); (lambda t=t, x=x: {rest})()", debugger=debugger)
        assert "232.0), 7.25, np.float32(7.25)" in shown.getvalue()
        return result

    assert debugged("None").findings == []
    assert_refused(debugged("np.mean(t)"))
