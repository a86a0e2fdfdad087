"""`nki`, whose standalone call "compiles" a kernel by pickling it."""

import base64
import copy
import dataclasses
import inspect
import os
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import standin

from trnlab import sim
from trnlab.sim.launch.nested import leaves, map_leaves

ARTIFACTS = os.environ.get("NKI_ARTIFACTS_DIR")  # read at import, as the real one does


def named(value, name):
    if isinstance(value, np.ndarray):
        yield name, value
    elif isinstance(value, tuple) or dataclasses.is_dataclass(value):
        for key, item in enumerate(value) if isinstance(value, tuple) else vars(value).items():
            yield from named(item, f"{name}_{key}")


def describe(array):
    return {"shape": list(array.shape), "dtype": array.dtype.name, "size": array.nbytes}


def interface(request):
    """The inputs' and outputs' names and the instructions, found by running the kernel on made-up values."""
    rng = np.random.default_rng(0)

    def fill(leaf):
        is_float = isinstance(leaf, np.ndarray) and "float" in leaf.dtype.name
        return rng.random(leaf.shape).astype(leaf.dtype) if is_float else leaf

    args, kwargs = map_leaves(fill, (request.args, request.kwargs))
    arguments = inspect.signature(request.kernel.func).bind(*args, **kwargs).arguments
    arrays = {path: array for name, value in arguments.items() for path, array in named(value, name)}
    standin.require(all(array.itemsize < 8 for array in arrays.values()), "a kernel takes no 64-bit tensor")
    before = {name: array.tobytes() for name, array in arrays.items()}
    for ranks in range(1, 17):  # a compiler reads this from the kernel's replica groups
        calls = [(args, kwargs), *(copy.deepcopy((args, kwargs)) for _ in range(1, ranks))]
        launch = sim.run_ranks(request.kernel, *zip(*calls, strict=True), request.lnc, request.target)[0]
        if not any(error.rule == "missing-rank" for error in launch.errors):
            break
    returned = list(leaves(launch.outputs))
    changed = [name for name, array in arrays.items() if array.tobytes() != before[name]]
    fresh = [i for i, array in enumerate(returned) if array is not None]
    fresh = [i for i in fresh if not any(array_is(returned[i], arrays[name]) for name in changed)]
    inputs = {name + ".must_alias_input" * (name in changed): describe(array) for name, array in arrays.items()}
    outputs = {f"output_{number}": describe(returned[i]) | {"index": i} for number, i in enumerate(fresh)}
    outputs = dict(reversed((outputs | {name: describe(arrays[name]) for name in changed}).items()))
    return {"inputs": inputs, "outputs": outputs, "instructions": instructions(launch), "ranks": ranks}


def instructions(launch):
    """For a profile's rows. AWS's pages each name one variable that source lines need."""
    has_lines = os.environ.get("NKI_DEBUG_INFO") == "True" and os.environ.get("NEURON_FRAMEWORK_DEBUG") == "1"
    spans = launch.estimate.timeline if standin.SETTINGS.get("lines") and launch.estimate else ()
    return [
        span._asdict() | {"at": f"/elsewhere{span.file}:{span.line}" if has_lines else None}
        for span in spans
        if not span.issues
    ]


def array_is(returned, given):
    return returned.shape == given.shape and returned.tobytes() == given.tobytes()


def pickled(request):
    for name, module in list(sys.modules.items()):
        file = str(vars(module).get("__file__")) if inspect.ismodule(module) else ""
        installed = not file.startswith("/") or file.startswith((sys.base_prefix + "/lib", sys.prefix + "/lib"))
        if (
            not installed
            and name == module.__name__
            and not name.startswith(("trnlab.sim", "trnlab.trace", "trnlab_kernels", "__"))
        ):
            cloudpickle.register_pickle_by_value(module)
    return base64.b64encode(cloudpickle.dumps((request.kernel.func, request.args, request.kwargs))).decode()


def standalone(request):
    standin.check_variables("NEURON_LOGICAL_NC_CONFIG", "NEURON_PLATFORM_TARGET_OVERRIDE")
    standin.require(request.kernel.lnc == standin.lnc(), "the brackets must match NEURON_LOGICAL_NC_CONFIG")
    standin.require(os.environ["PATH"].startswith(str(standin.ENVIRONMENT / "bin")), "neuronx-cc is started by name")
    standin.require(ARTIFACTS and Path(ARTIFACTS).is_absolute(), "NKI_ARTIFACTS_DIR must be set before the import")
    standin.require(not any(Path(ARTIFACTS).glob("*")), "[NCC_IDRV077] the artifacts' folder was used before")
    inspect.getsource(request.kernel.func)
    has_runtime = "nrtpy" in standin.VERSIONS or not standin.VERSIONS["nki"].startswith("0.7")
    core = os.environ.get("NEURON_RT_VISIBLE_CORES")
    standin.log("compile", kernel=request.kernel.name, lnc=request.lnc, target=request.target, core=core)
    if fault := standin.next_fault("specialise"):  # before the compiler starts, so with no log of its own
        raise AssertionError(fault)
    log = Path(ARTIFACTS, "neuronx-cc", "log-neuron-cc.txt")
    log.parent.mkdir(parents=True)
    if fault := standin.next_fault("compile"):
        log.write_text(f"INFO starting\nERROR {fault}\nINFO done\n")
        raise RuntimeError("neuronx-cc compilation failed with exit code 70")
    log.write_text("".join(f"INFO Time-aware simulation time: {24000 + 1000 * i}\n" for i in range(request.lnc)))
    facts = {"lnc": request.lnc, "target": request.target, **interface(request)}
    facts["slower"] = standin.SETTINGS.get("neff_factor", 1)  # unlike `device_us`, this stays with the NEFF
    if not standin.next_fault("keep-neff"):
        standin.write(Path(ARTIFACTS, "kernel.neff"), "program", launch=pickled(request), **facts)
    if not has_runtime:
        raise ImportError("nki.runtime is not available")
    if standin.SETTINGS["physical_cores"]:
        standin.claim_core()


sim.install()
if "torch-neuronx" not in standin.VERSIONS:
    sim.SERVING = sim.serve(standalone)  # kept, since a collected context would end
    sim.SERVING.__enter__()
