"""A small kernel that every healthy core runs, to tell a bad core from a bad case."""

from __future__ import annotations

import dataclasses
from pathlib import Path

import numpy as np

from trnlab import sim
from trnlab.backends.neuron import runtime
from trnlab.backends.neuron.compiler import Compiled, compile_launch
from trnlab.backends.neuron.failures import Action, StageError
from trnlab.backends.neuron.launch import Call
from trnlab.backends.neuron.workbench import Workbench


def compile_trial(bench: Workbench, folder: Path, afresh: bool = False) -> tuple[Compiled, Call]:
    sim.install()
    from trnlab.suites._doctor_kernel import double

    x = np.random.default_rng(0).standard_normal((128, 8192), np.float32)
    call = Call(sim.Request(double, (x,), {}, bench.lnc, bench.target))
    return compile_launch(bench, call.bundle, folder, afresh), call


def is_exact(execution: runtime.Execution, call: Call) -> bool:
    return execution.written.as_bytes() == [(2 * call.inputs["x"]).tobytes()]


def fault_of(bench: Workbench, core: int) -> str | None:
    """What is wrong with this logical core: empty if nothing is, and None if it could not be tried."""
    if not {"nki", "nrtpy"} <= bench.toolkit.environments.keys():
        return None
    trial = dataclasses.replace(bench, only_core=core, suspects={}, retries=[])
    folder = trial.folder(f"test-of-core-{core}")
    try:
        compiled, call = compile_trial(trial, folder)
        execution = runtime.execute(trial, compiled.neff, call.inputs, folder, sampling=None)
    except StageError as error:
        error.raise_if_fatal()
        of_the_core = error.stage != "compile" and error.kind.action in (Action.TEST_CORE, Action.STOP)
        return f"[{error.kind.name}] {error.evidence}" if of_the_core or error.kind.name == "no-start" else None
    finally:
        bench.artifacts.pop(f"{folder.name}/kernel.neff", None)  # it is not the case's
    return "" if is_exact(execution, call) and execution.deterministic else "its outputs were wrong"
