"""`nrtpy`, as its API reference describes it."""

import base64
import collections
import hashlib
import inspect
import os
import pickle
import random
import sys
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes  # noqa: F401
import numpy as np
import standin
from communicator import Communicator

if fault := standin.next_fault("import-nrtpy"):
    raise ImportError(fault)
standin.link_to_runtime()

ALIAS = ".must_alias_input"
DGE = os.environ.get("NEURON_RT_ENABLE_DGE_NOTIFICATIONS")
"""Set, to either value, in a process that traces. The faults that are planned for other steps pass it by."""
RAMP = 2.2


class NrtError(RuntimeError):
    pass


def _fail(fault):
    """The runtime logs its reasons, and then raises with a status alone."""
    *lines, status = fault.split("\n")
    for line in lines:
        print(f"2026-Jan-01 00:00:00.000000 1:1 ERROR  {line}", file=sys.stderr)
    raise NrtError(f"NRT Error {status}")


class NrtpyTensor:
    def __init__(self, array, name, declared=None):
        self.declared = declared or array.dtype.name
        self._array, self.name, self.shape, self.dtype = array, name, array.shape, array.dtype

    @classmethod
    def from_numpy(cls, array, name=None, core_id=0):
        standin.require(core_id == 0, "inside a process, core ids start at 0")
        return cls(np.array(array, order="C"), name)

    def write_from_numpy(self, array):
        if array.nbytes != self._array.nbytes:
            raise ValueError("the sizes differ")
        self._array[...] = np.frombuffer(array.tobytes(), self.dtype).reshape(self.shape)

    def numpy(self):
        return self._array.copy()


class NrtpyModel:
    @classmethod
    def load_from_neff(cls, neff_path, name=None, core_id=0, cc_enabled=False, rank_id=0, world_size=1):
        standin.require(core_id == 0, "inside a process, core ids start at 0")
        own = standin.VERSIONS["nrtpy"].partition("+")[0]
        standin.require(standin.runtime_version().startswith(f"{own}."), "nrtpy needs the runtime of its own version")
        core = standin.claim_core(cc_enabled)
        step = "load-to-trace" if DGE else "load"
        standin.log(step, core=core, lnc=standin.lnc(), dge=DGE)
        if fault := standin.next_fault(step):
            _fail(fault)
        if not Path(neff_path).is_file():
            _fail("NRT_FAILURE(1): Failed to load model")
        standin.wait(standin.SETTINGS.get("load_s", 0))
        ranks = standin.read(neff_path, "program").get("ranks", 1)
        standin.require(ranks == 1 or (cc_enabled and world_size == ranks), f"the NEFF needs {ranks} ranks")
        return cls(Path(neff_path), Communicator(rank_id, world_size) if cc_enabled else None)

    def __init__(self, path, ranks):
        self._ranks = ranks
        self._path, self._program = path, standin.read(path, "program")
        standin.require(self._program["lnc"] == standin.lnc(), "a NEFF runs only at the LNC that it was compiled for")
        self._us = standin.SETTINGS["device_us" if "launch" in self._program else "formula_us"]
        self._us = float((not DGE and standin.next_fault("latency")) or self._us) * self._program.get("slower", 1)
        self._us += ranks.rank if ranks else 0
        self._runs, self._timed = 0, collections.Counter()
        self.input_tensors_info, self.output_tensors_info = (
            {
                name: SimpleNamespace(shape=info["shape"], size=info["size"])
                for name, info in self._program[side].items()
            }
            for side in ("inputs", "outputs")
        )

    def __call__(self, inputs, outputs=None, save_trace=False, ntff_name=None):
        given, outputs = outputs, self._check(inputs, outputs)
        step = "trace" if save_trace else "warm-up" if DGE or self._timed else "execute"
        standin.log(step, dge=DGE)
        fault = standin.next_fault(step)
        if fault not in ("", "corrupt", "empty", "undecodable"):
            _fail(fault)
        if self._ranks:
            self._ranks.meet(step)
        for name, array in self._compute(inputs).items() if step == "execute" else ():
            if fault == "corrupt":
                array.flat[5] += 1
            outputs[name].write_from_numpy(array)
        self._runs += 1
        if save_trace:
            self._save_trace(Path(ntff_name or self._path.with_suffix(".ntff")), fault)
        return None if given else outputs

    def benchmark(self, inputs, outputs=None, warmup_iter=5, benchmark_iter=5, mode="device"):
        if mode not in ("device", "host") or benchmark_iter < 1:
            raise ValueError("bad mode or benchmark_iter")
        standin.require(self._runs, "read the outputs before benchmarking, which changes in-place inputs")
        standin.require(DGE != "1", "DGE notifications slow a run, so they must be off while timing")
        self._check(inputs, outputs)
        if not self._timed[mode]:
            standin.log("benchmark", mode=mode, iterations=benchmark_iter)
            if fault := standin.next_fault(f"benchmark-{mode}"):
                if "NRT_" not in fault:
                    raise RuntimeError(fault)
                _fail(fault)
        if self._ranks:
            self._ranks.meet(f"run {warmup_iter + benchmark_iter} times")
        first = self._timed[mode] + warmup_iter
        self._timed[mode] = first + benchmark_iter
        runs = [self._speed() * self._us + (i % 5 - 2) / 10 for i in range(first, first + benchmark_iter)]
        if mode == "host":
            return SimpleNamespace(durations_ms=[(us + standin.SETTINGS.get("gap_us", 40)) / 1000 for us in runs])
        # An event for each physical core and subgraph, in no stated order. The second core has less to do.
        parts = standin.SETTINGS.get("subgraphs", 1)
        events = [us * share / parts for us in runs for share in (1, 0.4)[: standin.lnc()] for _ in range(parts)]
        random.Random(first).shuffle(events)
        return SimpleNamespace(durations_ms=[us / 1000 for us in events])

    def _speed(self):
        """After the runtime's reset a core is slow for some seconds, however often it runs."""
        return RAMP if standin.waited_s() < standin.SETTINGS.get("slow_s", 2) else 1

    def _save_trace(self, file, fault):
        standin.require(self._runs > 1, "a trace must be of a warm run")
        standin.require(DGE, "DMA figures need DGE notifications, which are off unless they are asked for")
        standin.record_trace(file, self._path, self._speed() * self._us, undecodable=fault == "undecodable")
        if fault == "empty":
            file.write_bytes(b"")

    def _check(self, inputs, outputs):
        for side, tensors in ("inputs", inputs), ("outputs", outputs):
            if tensors is not None:
                wanted = {name: (info["shape"], info["dtype"]) for name, info in self._program[side].items()}
                found = {name: (list(tensor.shape), tensor.declared) for name, tensor in tensors.items()}
                standin.require(found == wanted, f"the {side} must be {wanted}, not {found}")
        for name in (name for name in inputs if name.endswith(ALIAS)):
            standin.require(outputs and outputs[name.removesuffix(ALIAS)] is inputs[name], f"{name} must be aliased")
        return outputs or {
            name: NrtpyTensor(np.zeros(info["shape"], f"V{np.dtype(info['dtype']).itemsize}"), name, info["dtype"])
            for name, info in self._program["outputs"].items()
        }

    def _compute(self, inputs):
        if "launch" in self._program:
            return self._simulate({name.removesuffix(ALIAS): tensor.numpy() for name, tensor in inputs.items()})
        # A torch graph is not computed: its recorded outputs are right for its recorded inputs alone.
        digests = {name: hashlib.sha1(tensor.numpy().tobytes()).hexdigest() for name, tensor in inputs.items()}
        right = digests == {name: info["digest"] for name, info in self._program["inputs"].items()}
        recorded = {
            name: np.frombuffer(bytes.fromhex(info["data"]), np.uint8)
            for name, info in self._program["outputs"].items()
        }
        return {name: data * np.uint8(right) for name, data in recorded.items()}

    def _simulate(self, arrays):
        from trnlab import sim
        from trnlab.sim.launch.nested import leaves

        sim.install()
        function, args, kwargs = pickle.loads(base64.b64decode(self._program["launch"]))
        arguments = tuple(inspect.signature(function).bind(*args, **kwargs).arguments.values())
        slots = [leaf for leaf in leaves(arguments) if isinstance(leaf, np.ndarray)]
        slots = dict(zip((name.removesuffix(ALIAS) for name in self._program["inputs"]), slots, strict=True))
        for name, slot in slots.items():
            slot[...] = arrays[name]
        calls, rank = [(args, kwargs)], self._ranks.rank if self._ranks else 0
        if self._ranks:
            calls = self._ranks.meet("exchange", (args, kwargs))
            calls[rank] = args, kwargs
        launches = sim.run_ranks(function, *zip(*calls, strict=True), self._program["lnc"], self._program["target"])
        returned = list(leaves(launches[rank].outputs))
        outputs = self._program["outputs"].items()
        return {name: np.array(returned[info["index"]] if "index" in info else slots[name]) for name, info in outputs}
