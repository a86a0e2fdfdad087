"""What every part of the stand-in shares: its settings, its log, its planned faults and its strictness."""

import fcntl
import hashlib
import json
import os
import sys
import time
from pathlib import Path

ROOT = Path(os.environ["STANDIN_ROOT"])
SETTINGS = json.loads((ROOT / "settings.json").read_text())
NOTICE = "A test's stand-in. This is not a NEFF, an NTFF or a measurement."

FLAG = ("0", "1")
# Each variable that the lab may pass on, with its valid values; None allows any.
VARIABLES = {
    "NEURON_CC_FLAGS": None,
    "NEURON_FRAMEWORK_DEBUG": FLAG,
    "NEURON_LOGICAL_NC_CONFIG": ("1", "2"),
    "NEURON_PLATFORM_TARGET_OVERRIDE": ("trn1", "inf2", "gen2", "trn2", "gen3", "trn3", "gen4"),
    "NEURON_RT_ENABLE_DGE_NOTIFICATIONS": FLAG,
    "NEURON_RT_EXEC_TIMEOUT": tuple(map(str, range(1000))),
    "NEURON_RT_FAKE_INSTANCE_TYPE": ("trn2.3xlarge", "trn2.48xlarge", "trn3.48xlarge"),
    "NEURON_RT_NUM_CORES": tuple(map(str, range(1, 129))),
    "NEURON_RT_ROOT_COMM_ID": None,
    "NEURON_RT_VISIBLE_CORES": tuple(map(str, range(128))),
    "NKI_ARTIFACTS_DIR": None,
    "NKI_DEBUG_INFO": ("True", "False"),
    "NKI_DISABLE_COMPILE_CACHE": FLAG,
    "NKI_ENABLE_TRACE_CACHE": FLAG,
    "TORCH_NEURONX_COMPILE_ONLY": FLAG,
    "TORCH_NEURONX_DEBUG_DIR": None,
    "TORCH_NEURONX_DISABLE_FALLBACK_EXECUTION": FLAG,
    "TORCH_NEURONX_FALLBACK_ONLY_FOR_UNIMPLEMENTED_OPS": FLAG,
    "TORCH_NEURONX_NEFF_CACHE_DIR": None,
    "TORCH_NEURONX_PRESERVE_COMPILATION_ARTIFACTS": FLAG,
}
_held = []
wait, _monotonic = time.sleep, time.monotonic
pauses = []
"""The seconds that this stage has asked to sleep."""


def skip_waits():
    """A stage's own pauses take no time, but its clock moves on as if they had."""
    time.sleep = pauses.append
    time.monotonic = lambda: _monotonic() + waited_s()


def waited_s():
    return sum(pauses)


def log(step, **facts):
    with (ROOT / "events.jsonl").open("a") as file:
        file.write(json.dumps({"step": step, "pid": os.getpid(), **facts}) + "\n")


def require(condition, rule):
    """A broken rule fails the test, whatever the lab makes of this process's end."""
    if not condition:
        log("violation", rule=rule)
        print(f"stand-in: {rule}", file=sys.stderr, flush=True)
        os._exit(97)


def check_variables(*required):
    for name, value in os.environ.items():
        if name.startswith(("NEURON_", "NKI_", "TORCH_NEURONX_")):
            require(name in VARIABLES, f"{name} must not be set")
            require(VARIABLES[name] is None or value in VARIABLES[name], f"{name} cannot be {value!r}")
    for name in required:
        require(name in os.environ, f"{name} must be set")


def next_fault(step):
    """The next fault that the test planned for this step, or an empty string."""
    plan = ROOT / "faults" / f"{step}.json"
    if not plan.exists():
        return ""
    with plan.open("r+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        fault, *rest = json.load(file) or [""]
        file.seek(0)
        file.truncate()
        json.dump(rest, file)
    if fault == "hang":
        wait(600)
    return fault


def runtime_version():
    """That of the first libnrt on the library path, or else the host's. Empty if there is none."""
    found = (Path(folder, "libnrt.so.1") for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    return next(
        (file.read_text() for file in found if file.is_relative_to(ROOT) and file.exists()), SETTINGS["runtime"]
    )


def link_to_runtime():
    if not runtime_version():
        raise ImportError("libnrt.so.1: cannot open shared object file: No such file or directory")


def lnc():
    return int(os.environ["NEURON_LOGICAL_NC_CONFIG"])


def claim_core(as_rank=False):
    """Hold the visible core until this process ends, as the runtime does. Only ranks may be each other's neighbours."""
    check_variables("NEURON_LOGICAL_NC_CONFIG", "NEURON_RT_VISIBLE_CORES", "NEURON_RT_EXEC_TIMEOUT")
    require("/opt/aws/neuron/lib" in os.environ.get("LD_LIBRARY_PATH", "").split(":"), "libnrt must be on the path")
    require("NEURON_RT_FAKE_INSTANCE_TYPE" not in os.environ, "a run must be on the real device")
    core = int(os.environ["NEURON_RT_VISIBLE_CORES"])
    require((core + 1) * lnc() <= SETTINGS["physical_cores"], f"there is no core {core} at LNC {lnc()}")
    if not _held:
        _held.append((ROOT / "held" / f"pair-{core * lnc() // 2}").open("w"))
        try:
            fcntl.flock(_held[0], (fcntl.LOCK_SH if as_rank else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            require(False, f"core {core} at LNC {lnc()}, or its neighbour, is in use")
    return core


def record_trace(file, neff, microseconds, **facts):
    write(
        file, "trace", runs=[{"neff": hashlib.sha1(Path(neff).read_bytes()).hexdigest(), "us": microseconds}], **facts
    )


def write(path, kind, **contents):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps({"notice": NOTICE, "kind": kind, **contents}))


def read(path, kind):
    contents = json.loads(Path(path).read_text())
    require(contents["kind"] == kind, f"{path} is no {kind}")
    return contents
