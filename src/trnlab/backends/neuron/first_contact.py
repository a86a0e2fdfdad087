"""Trying, on a real device, the behaviour that the vendor's documentation leaves open."""

from __future__ import annotations

import operator
import statistics
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trnlab import sim
from trnlab.backends.neuron import health, profile, programs, runtime, tracing
from trnlab.backends.neuron.compiler import compile_launch
from trnlab.backends.neuron.failures import Action, StageError
from trnlab.backends.neuron.launch import Call
from trnlab.backends.neuron.readiness import Toolkit
from trnlab.backends.neuron.workbench import Workbench
from trnlab.backends.sampling import Sampling
from trnlab.cases.result import DEVICE_LATENCY
from trnlab.trace.targets import find_target

SAMPLING = Sampling(warmup=10, iterations=100)
LIMIT_S = 600
WARMUP_S = 5
# The two clocks start and stop at different points, but twice the other's time means that a unit or a core is lost.
CLOCK_RATIO = 2.0


class Check(NamedTuple):
    ok: bool
    name: str
    observed: str
    errors: tuple[StageError, ...] = ()
    """The calls that failed, even if another route then served."""


def run_checks(toolkit: Toolkit, target: str, workdir: Path, compile_only: bool) -> Iterator[Check]:
    """Take a small kernel through every stage at LNC 1, then at LNC 2 on the same cores, and then try torch."""
    try:
        yield from _run_checks(toolkit, target, workdir, compile_only)
    except Exception:  # an answer that we did not foresee is just what the report is for
        yield Check(False, "trnlab", traceback.format_exc())


def _run_checks(toolkit: Toolkit, target: str, workdir: Path, compile_only: bool) -> Iterator[Check]:
    passed = []
    for lnc in find_target(target).lncs:
        bench = Workbench(toolkit, lnc, target, workdir, LIMIT_S, warmup_s=WARMUP_S)
        try:
            yield from (check._replace(name=f"LNC {lnc}: {check.name}") for check in _try_kernel(bench, compile_only))
            passed.append(lnc)
        except StageError as error:
            yield Check(False, f"LNC {lnc}", str(error), (error,))
            if error.kind.action in (Action.STOP, Action.DISCARD):
                return
    if not compile_only and len(find_target(target).lncs) > 1:
        yield Check(len(passed) > 1, "LNC 2 after LNC 1 on the same cores", f"ran at LNC {passed}")
    if 1 in passed and not compile_only:
        yield _try_names(Workbench(toolkit, 1, target, workdir, LIMIT_S))
    if passed and not compile_only and "torch" in toolkit.environments:
        yield _try_torch(Workbench(toolkit, passed[-1], target, workdir, LIMIT_S))


def _try_kernel(bench: Workbench, compile_only: bool) -> Iterator[Check]:
    folder = bench.folder(f"lnc{bench.lnc}")
    compiled, call = health.compile_trial(bench, folder, afresh=True)
    ending = compiled.ending.partition("\n")[0]
    yield Check(True, "compile", f"{compiled.neff.stat().st_size} bytes of NEFF; the call ended with: {ending}")
    if compile_only:
        return
    execution = runtime.execute(bench, compiled.neff, call.inputs, folder, sampling=SAMPLING)
    right = health.is_exact(execution, call)
    yield Check(right and execution.deterministic, "run", f"exact: {right}; repeatable: {execution.deterministic}")
    median = statistics.median(execution.samples[DEVICE_LATENCY]) if execution.samples else None
    if median is None:
        assert execution.timing_error is not None
        yield Check(False, "timing", str(execution.timing_error), (execution.timing_error,))
    else:
        counted = f"{execution.events} events for each run; median {median:.2f} µs"
        yield Check(execution.events <= bench.lnc, "timing", counted)
        observed = f"{execution.at_once_us:.2f} µs at once, and {median:.2f} µs after {WARMUP_S} s"
        yield Check(execution.settled, "warm-up", observed + ", and still moving" * (not execution.settled))
    traced = tracing.trace(bench, compiled.neff, execution.feeds)
    observed = "; ".join([f"the NTFF of {traced.route} decodes"] * bool(traced.route) + bench.warnings)
    yield Check(not bench.warnings, "trace", observed, tuple(bench.survived))
    if traced.summaries:
        yield from _check_profile(traced, median)


def _try_names(bench: Workbench) -> Check:
    """How a NEFF names a tensor inside a tuple, and one that the kernel overwrites."""
    from trnlab.suites._doctor_kernel import add_into

    total, first, second = np.random.default_rng(0).standard_normal((3, 128, 64), np.float32)
    call = Call(sim.Request(add_into, (total.copy(), (first.copy(), second.copy())), {}, bench.lnc, bench.target))
    folder = bench.folder("names")
    try:
        compiled = compile_launch(bench, call.bundle, folder, afresh=True)
        execution = runtime.execute(bench, compiled.neff, call.inputs, folder, sampling=None)
    except StageError as error:
        return Check(False, "tensor names", str(error), (error,))
    right = execution.written.as_bytes() == [(first + second).tobytes()]
    return Check(right, "tensor names", f"exact: {right}; the NEFF takes {', '.join(execution.feeds)}")


def _try_torch(bench: Workbench) -> Check:
    x = np.random.default_rng(0).standard_normal((128, 512), np.float32)
    try:
        run = programs.run_program(bench, "torch", operator.add, [((x, x), {})], sampling=SAMPLING)
    except StageError as error:
        return Check(False, "torch.compile", str(error), (error,))
    right = np.array_equal(run.outputs[0], 2 * x)
    errors = tuple(filter(None, [run.timing_error, *bench.survived]))
    observed = [f"exact: {right}", f"{len(run.neffs)} NEFFs", f"on the CPU: {run.fallback_ops or 'nothing'}"]
    observed += [str(run.timing_error)] if run.timing_error else []
    ok = right and not (run.fallback_ops or bench.warnings or errors)
    return Check(ok, "torch.compile", "; ".join(observed + bench.warnings), errors)


def _check_profile(traced: tracing.Traced, median_us: float | None) -> Iterator[Check]:
    if median_us is not None:
        traced_us = profile.profile_metrics(traced.summaries)["profile_total_us"]
        ratio = median_us / traced_us
        agree = 1 / CLOCK_RATIO < ratio < CLOCK_RATIO
        yield Check(agree, "clocks", f"the median is {ratio:.2f} times total_time ({traced_us:.2f} µs)")
    summary, fields = traced.summaries[0], (profile.TIMES | profile.SHARES | profile.COUNTS).values()
    missing = [field for field in fields if field not in summary]
    yield Check(True, "summary", f"{len(summary)} keys; of those that the lab logs it lacks {missing or 'none'}")
    sites = sorted({f"{Path(line.site.file).name}:{line.site.line}" for line in traced.lines if line.site.file})
    yield Check(True, "source lines", f"the profile names {', '.join(sites) or 'none'}")
