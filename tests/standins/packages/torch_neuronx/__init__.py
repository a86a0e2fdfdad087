"""`torch_neuronx` over the real torch: the "neuron" device is the CPU, with a mark on what was moved there."""

import hashlib
import os
from pathlib import Path
from types import SimpleNamespace

import standin
import torch

standin.check_variables("NEURON_LOGICAL_NC_CONFIG", "TORCH_NEURONX_NEFF_CACHE_DIR")
for switch in "TORCH_NEURONX_DISABLE_FALLBACK_EXECUTION", "TORCH_NEURONX_FALLBACK_ONLY_FOR_UNIMPLEMENTED_OPS":
    standin.require(os.environ.get(switch) == "1", "fallback must be disabled, in a graph and between graphs")
standin.require(os.environ.get("NKI_ENABLE_TRACE_CACHE") == "0", "NKI's trace cache misses edits")
COMPILE_ONLY = os.environ.get("TORCH_NEURONX_COMPILE_ONLY") == "1"
if not COMPILE_ONLY:
    standin.claim_core()
elif not standin.SETTINGS["physical_cores"]:
    standin.check_variables("NEURON_RT_FAKE_INSTANCE_TYPE", "NEURON_PLATFORM_TARGET_OVERRIDE")

LONGEST_SORT = 16384
STATE = SimpleNamespace(moved=set(), runs=[], queued=False, graphs=0, fullgraph=False, fallbacks=set())
_tensor_to, _module_to, _compile = torch.Tensor.to, torch.nn.Module.to, torch.compile


def _to(self, *args, **kwargs):
    if args != ("neuron",):
        return (_tensor_to if isinstance(self, torch.Tensor) else _module_to)(self, *args, **kwargs)
    STATE.fallbacks |= {"aten::_to_copy", "aten::contiguous"}  # as casts and odd strides on the way can be
    STATE.moved |= {
        id(each) for each in ([self] if isinstance(self, torch.Tensor) else self.state_dict(keep_vars=True).values())
    }
    return self


def _strict_compile(model, *, backend, dynamic, fullgraph):
    torch.Tensor.to = _tensor_to  # Dynamo cannot trace the wrapper, and by now everything has been moved
    standin.require(dynamic is False, "the Neuron backend needs dynamic=False")
    if backend == "neuron":
        STATE.fullgraph = fullgraph
        standin.log("torch-compile", fullgraph=fullgraph, core=os.environ.get("NEURON_RT_VISIBLE_CORES"))
    return _compile(model, backend=_backend if backend == "neuron" else backend, dynamic=False, fullgraph=fullgraph)


def _describe(tensor):
    data = tensor.detach().contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()
    facts = {"shape": list(tensor.shape), "dtype": str(tensor.dtype).removeprefix("torch."), "size": len(data)}
    return facts | {"digest": hashlib.sha1(data).hexdigest(), "data": data[: 1 << 20].hex()}


def _backend(graph, example_inputs):
    if fault := standin.next_fault("torch-compile"):
        raise RuntimeError(fault)
    for sort in (node for node in graph.graph.nodes if node.target in ("sort", torch.sort)):
        length = sort.args[0].meta["example_value"].shape[sort.kwargs.get("dim", -1)]
        standin.require(length <= LONGEST_SORT or not STATE.fullgraph, "the backend breaks the graph at a long sort")
    STATE.graphs += 1
    first = STATE.graphs == 1
    neff = Path(os.environ["TORCH_NEURONX_NEFF_CACHE_DIR"], f"{STATE.graphs}", "module.neff")

    def run(*inputs):
        standin.require(
            not first or any(id(tensor) in STATE.moved for tensor in inputs), "inputs must be on the device"
        )
        if standin.pauses and (fault := standin.next_fault("torch-timed")):
            raise RuntimeError(fault)
        outputs = graph(*inputs)
        STATE.fallbacks.update(standin.next_fault("fallback").split())
        if not neff.exists():
            standin.write(
                neff,
                "program",
                lnc=standin.lnc(),
                inputs={f"input{i}": _describe(tensor) for i, tensor in enumerate(inputs)},
                outputs={f"output{i}": _describe(tensor) for i, tensor in enumerate(outputs)},
            )
        STATE.runs.append(neff)
        STATE.queued = True
        return outputs

    return run


def _synchronize():
    STATE.queued = False


def nki_op(name, mutates_args, fake_fn=None):
    def register(function):
        op = torch.library.custom_op(name, function, mutates_args=mutates_args)
        op.register_fake(fake_fn)
        return op

    return register


def get_fallback_ops():
    return list(STATE.fallbacks)


torch.Tensor.to = torch.nn.Module.to = _to
torch.compile = _strict_compile
torch.neuron = SimpleNamespace(synchronize=_synchronize)

from torch_neuronx import profiling  # noqa: E402

torch.profiler.profile = profiling.profile
