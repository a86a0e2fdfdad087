"""Trying, on a real device, the behaviour that the vendor's documentation leaves open."""

from __future__ import annotations

import operator
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trnlab import sim
from trnlab.backends.neuron import profile, programs, runtime
from trnlab.backends.neuron.compiler import compile_launch
from trnlab.backends.neuron.failures import Action, StageError
from trnlab.backends.neuron.launch import Call
from trnlab.backends.neuron.readiness import Toolkit
from trnlab.backends.neuron.workbench import Workbench
from trnlab.backends.sampling import Sampling
from trnlab.cases.result import DEVICE_LATENCY

SAMPLING = Sampling(warmup=10, iterations=100)
LIMIT_S = 600
# The two clocks start and stop at different points, but twice the other's time means that a unit or a core is lost.
CLOCK_RATIO = 2.0


class Check(NamedTuple):
    ok: bool
    name: str
    observed: str


def run_checks(toolkit: Toolkit, target: str, workdir: Path, compile_only: bool) -> Iterator[Check]:
    """Take a small kernel through every stage at LNC 1, then at LNC 2 on the same cores, and then try torch."""
    passed = []
    for lnc in sim.TARGETS[target].lncs:
        bench = Workbench(toolkit, lnc, target, workdir, LIMIT_S)
        try:
            yield from (check._replace(name=f"LNC {lnc}: {check.name}") for check in _try_kernel(bench, compile_only))
            passed.append(lnc)
        except StageError as error:
            yield Check(False, f"LNC {lnc}", str(error))
            if error.kind.action in (Action.STOP, Action.DISCARD):
                return
    if not compile_only and len(sim.TARGETS[target].lncs) > 1:
        yield Check(len(passed) > 1, "LNC 2 after LNC 1 on the same cores", f"ran at LNC {passed}")
    if passed and not compile_only and "torch" in toolkit.environments:
        yield _try_torch(Workbench(toolkit, passed[-1], target, workdir, LIMIT_S))


def _try_kernel(bench: Workbench, compile_only: bool) -> Iterator[Check]:
    sim.install()
    from trnlab.suites._doctor_kernel import double

    x = np.random.default_rng(0).standard_normal((128, 8192), np.float32)
    call = Call(sim.Request(double, (x,), {}, bench.lnc, bench.target))
    folder = bench.folder(f"lnc{bench.lnc}")
    compiled = compile_launch(bench, call.bundle, folder, afresh=True)
    ending = compiled.ending.partition("\n")[0]
    yield Check(True, "compile", f"{compiled.neff.stat().st_size} bytes of NEFF; the call ended with: {ending}")
    if compile_only:
        return
    ntff = folder / "profile.ntff"
    execution = runtime.execute(bench, compiled.neff, call.inputs, folder, sampling=SAMPLING, ntff=ntff)
    right = execution.written.as_bytes() == [(2 * x).tobytes()]
    yield Check(right and execution.deterministic, "run", f"exact: {right}; repeatable: {execution.deterministic}")
    samples = execution.samples[DEVICE_LATENCY]
    median = statistics.median(samples)
    counted = f"{len(samples)} samples of {SAMPLING.iterations} runs; median {median:.2f} µs"
    yield Check(not execution.in_parts, "timing", counted)
    summaries = profile.read_trace(bench, compiled.neff, ntff)
    yield Check(not bench.warnings, "trace", "; ".join(bench.warnings) or "nrtpy's NTFF decodes, also for Perfetto")
    if summaries:
        yield from _check_summary(summaries, median)


def _try_torch(bench: Workbench) -> Check:
    x = np.random.default_rng(0).standard_normal((128, 512), np.float32)
    try:
        run = programs.run_program(bench, "torch", operator.add, [((x, x), {})], sampling=SAMPLING)
    except StageError as error:
        return Check(False, "torch.compile", str(error))
    right = np.array_equal(run.outputs[0], 2 * x)
    observed = [f"exact: {right}", f"{len(run.neffs)} NEFFs", f"on the CPU: {run.fallback_ops or 'nothing'}"]
    ok = right and not (run.fallback_ops or bench.warnings)
    return Check(ok, "torch.compile", "; ".join(observed + bench.warnings))


def _check_summary(summaries: list[profile.Summary], median_us: float) -> Iterator[Check]:
    traced_us = profile.profile_metrics(summaries)["profile_total_us"]
    agree = 1 / CLOCK_RATIO < median_us / traced_us < CLOCK_RATIO
    yield Check(agree, "clocks", f"the median is {median_us / traced_us:.2f} times total_time ({traced_us:.2f} µs)")
    fields = (profile.TIMES | profile.SHARES | profile.COUNTS).values()
    missing = [field for field in fields if field not in summaries[0]]
    yield Check(True, "summary", f"{len(summaries[0])} keys; of those that the lab logs it lacks {missing or 'none'}")
