"""`torch_neuronx.profiling`, and `torch.profiler.profile` as it behaves with it."""

import contextlib
import enum
import hashlib
import shutil
from pathlib import Path

import standin
from torch.profiler import ProfilerActivity

from torch_neuronx import STATE

ProfileMode = enum.Enum("ProfileMode", "DEVICE RUNTIME CPU_UTIL HOST_MEMORY")


class NeuronConfig:
    def __init__(self, *, modes, profile_output_dir):
        self.modes, self.folder = modes, Path(profile_output_dir)


class NeuronProfiler:
    def __init__(self, config):
        self.config = config

    def export_trace(self, session):
        standin.write(self.config.folder / "trace.json", "framework trace")


@contextlib.contextmanager
def profile(*, activities, experimental_config, on_trace_ready):
    standin.require(activities == [ProfilerActivity.CPU, ProfilerActivity.PrivateUse1], "both activities are needed")
    standin.require(ProfileMode.DEVICE in experimental_config.modes, "only the device mode gives an NTFF")
    standin.require(len(STATE.runs) >= 3, "warm up at least 3 times before profiling")
    if fault := standin.next_fault("torch-profile"):
        raise RuntimeError(fault)
    STATE.runs.clear()
    yield
    standin.require(not STATE.queued, "synchronise before the profile ends")
    session = experimental_config.folder / "i-0_pid_1" / "0"
    session.mkdir(parents=True)
    runs = [
        {"neff": hashlib.sha1(neff.read_bytes()).hexdigest(), "us": standin.SETTINGS["formula_us"]}
        for neff in STATE.runs
    ]
    for run, neff in zip(runs, STATE.runs, strict=True):
        shutil.copyfile(neff, session / f"neff_{run['neff'][:8]}_vnc_0.neff")
    standin.write(session / "profile_nc_0_session_0.ntff", "trace", runs=runs)
    on_trace_ready(None)
