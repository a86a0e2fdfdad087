"""Kernels with a bug that a keyword switches on. A comment names each line that a test expects to be named."""

from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16

import trnlab
from trnlab.backends.simulator import Simulator
from trnlab.cases.task import Task
from trnlab.execution.jobs import diagnose_row, run_row
from trnlab.sim import nki
from trnlab.sim.nki import isa as nisa
from trnlab.sim.nki import language as nl

BF16 = bfloat16


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def failed(folder, lnc=1, case=None, limit_s=300, **fields):
    sweep = trnlab.sweep()(lambda: case or trnlab.Case(**fields))
    task = Task(source="s", suite="s", case="s/f", params={}, lnc=lnc, target="trn2", seed=0)
    result = diagnose_row(task, run_row(Simulator(timeline=False), task, sweep, sweep.rows[0], folder), limit_s)
    assert result.status == "failed", result.message
    return result


def text(call, depth=-1):
    frame = call.stack[depth]
    return Path(frame.file).read_text().splitlines()[frame.line - 1]


def mark(call, depth=-1):
    """The comment on a line of a call's stack."""
    return text(call, depth).partition("  # ")[2]


def tile(*shape, dtype=nl.float32, buffer=nl.sbuf, **placing):
    return nl.ndarray(shape, dtype=dtype, buffer=buffer, **placing)


def loaded(view, dtype=None):
    into = tile(*view.shape, dtype=dtype or view.dtype)
    nisa.dma_copy(into, view)  # load
    return into


def put(view, values):
    nisa.dma_copy(view, values)  # store


def returned(values, dtype=None):
    out = tile(*values.shape, dtype=dtype or values.dtype, buffer=nl.shared_hbm)
    nisa.dma_copy(out, values)  # return
    return out


@nki.jit
def double(x, bug="", in_place=False):
    out = x if in_place else tile(*x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
    rows, columns = x.shape
    for m, top in enumerate(range(0, rows, 128)):
        if m % nl.num_programs() != nl.program_id(0) or (bug == "skips" and m == 1):
            continue
        for n in range(columns // 64):
            part = np.s_[top : min(top + 128, rows), 64 * n : 64 * n + 64]
            values = loaded(x[np.s_[: part[0].stop - top, part[1]] if bug == "offset" else part])
            is_wrong = {
                "tile": (m, n) == (1, 2),
                "edge": values.shape[0] < 128,
                "core": nl.program_id(0) == 1,
                "all": True,
            }
            if is_wrong.get(bug):
                nisa.tensor_scalar(values, values, nl.multiply, 3.0)  # triples
            else:
                nisa.tensor_scalar(values, values, nl.multiply, 2.0)  # doubles
            if bug == "column":
                nisa.memset(values[:, 63:], 0.0)  # clears
            put(out[part], values)  # puts
    return out


@nki.jit
def matmul(a, b, bug=""):
    """a.T @ b."""
    psum = tile(a.shape[1], b.shape[1], buffer=nl.psum)
    total = tile(*psum.shape, dtype=nl.bfloat16 if bug == "narrow-sum" else nl.float32)
    nisa.memset(total, 0.0)
    for k in range(0, a.shape[0] - 32 * (bug == "short"), 32):
        left, right = loaded(a[k : k + 32]), loaded(b[k : k + 32])
        if bug == "narrow-operand":
            left, right = (
                loaded(a[k : k + 32], nl.float16),
                loaded(b[k : k + 32], nl.bfloat16),  # coarse operand
            )
        if bug == "narrow-sum":
            nisa.nc_matmul(psum, left, right, accumulate=False)
            nisa.tensor_tensor(total, total, psum, nl.add)  # sums
        else:
            nisa.nc_matmul(psum, left, right, accumulate=k > 0 and bug != "overwrites")  # multiplies
    if bug != "narrow-sum":
        nisa.tensor_copy(total, psum)  # evicts
    return returned(total, nl.float32)


@nki.jit
def softmax(x, bug=""):
    """Causal, with -inf as the mask."""
    scores, top, total = loaded(x), tile(len(x), 1), tile(len(x), 1)
    offset = -1 if bug == "empty-row" else 0
    pattern = [[-1, x.shape[1]]]
    nisa.affine_select(scores, pattern, 1, scores, -np.inf, nl.greater_equal, offset)  # masks
    nisa.tensor_reduce(top, nl.maximum, scores, 1, negate=True)
    if bug == "no-shift":
        nisa.memset(top, 0.0)
    if bug == "underflow":
        nisa.memset(top, -500.0)
    weights = tile(*x.shape, dtype=nl.float16 if bug == "half" else nl.float32)
    bias = 20.0 if bug == "half" else top
    nisa.activation_reduce(weights, nl.exp, scores, nl.add, total, bias)  # exp
    nisa.reciprocal(total, total)  # inverts
    nisa.tensor_scalar(scores, weights, nl.multiply, total)  # scales
    return returned(scores)


def causal_softmax(x):
    weights = np.tril(np.exp(x.astype(np.float64) - x.max(axis=1, keepdims=True)))
    return weights / weights.sum(axis=1, keepdims=True)


@nki.jit
def hidden_and_harmful(x):
    """The NaN that is made first is masked away before the row's maximum is taken."""
    values, keep, top = loaded(x), tile(*x.shape, dtype=nl.uint8), tile(len(x), 1)
    nisa.memset(values[:, :1], np.nan)  # hidden
    nisa.memset(values[:, 5:6], np.inf)  # infinite
    nisa.tensor_tensor(values[:, 5:6], values[:, 5:6], values[:, 5:6], nl.subtract)  # harmful
    nisa.memset(keep, 1)
    nisa.memset(keep[:, :1], 0)
    nisa.select_reduce(values, keep, values, 0.0, top, nisa.reduce_cmd.reset_reduce, nl.maximum)
    return returned(top)


@nki.jit
def variance(x):
    values, sums, mean = loaded(x), tile(len(x), 1), tile(len(x), 1)
    nisa.tensor_reduce(mean, nl.add, values, 1)  # cancels
    nisa.tensor_tensor(values, values, values, nl.multiply)
    nisa.tensor_reduce(sums, nl.add, values, 1)  # cancels
    nisa.tensor_scalar(mean, mean, nl.multiply, mean, op1=nl.multiply, operand1=1 / x.shape[1])  # cancels
    nisa.tensor_tensor(sums, sums, mean, nl.subtract)
    return returned(sums)


@nki.jit
def scale(x, factor, dtype=None):
    result = tile(*x.shape, dtype=dtype or x.dtype)
    nisa.tensor_scalar(result, loaded(x), nl.multiply, factor)  # factor
    return returned(result)


@nki.jit
def invert(x):
    values = loaded(x)
    nisa.reciprocal(values, values)  # one over
    return returned(values)
