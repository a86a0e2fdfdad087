import importlib
import io
import subprocess
import sys

import numpy as np
import pytest

from trnlab import sim
from trnlab.backends.neuron.bundle import pack
from trnlab.backends.neuron.launch import Call
from trnlab.backends.neuron.runtime import Written
from trnlab.backends.neuron.sdk import STAGES
from trnlab.backends.neuron.stages import stage_bundle

KERNEL = """
import nki
import nki.isa as nisa
import nki.language as nl
from bundled_project import helpers

ENGINE = nisa.engine.vector

@nki.jit
def kernel(x, dtype):
    return helpers.first(x, ENGINE)
"""
LAZY = """
import pydantic
import trnlab

pytest = trnlab.require("pytest")

def has_it():
    return f"{trnlab.require('math').isqrt(9)} {trnlab.on_device()}"

def imports_it():
    import psutil

def requires_it():
    trnlab.require("psutil")
"""
STAGE = """
import sys
sys.path.append(sys.argv[1])
import stage_bundle

with stage_bundle.opened(sys.argv[2]) as functions:
    for function in functions:
        try:
            print(function())
        except ModuleNotFoundError as error:
            print(error.name)
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    sim.install()
    folder = tmp_path / "bundled_project"
    folder.mkdir()
    (folder / "kernel.py").write_text(KERNEL)
    (folder / "helpers.py").write_text("from . import deep\ndef first(x, engine):\n    return deep.second(x)\n")
    (folder / "deep.py").write_text("TILE = 128\ndef second(x):\n    raise ValueError(TILE)\n")
    (folder / "unrelated.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield folder, importlib.import_module("bundled_project.kernel").kernel
    forget_project()


def forget_project():
    importlib.invalidate_caches()
    for name in [name for name in sys.modules if name.startswith("bundled_project")]:
        del sys.modules[name]


def digest(kernel, x):
    return pack((kernel, x), shapes_only=[x]).digest


def test_the_digest_follows_shapes_and_reached_source_but_not_values(project):
    folder, kernel = project
    first = digest(kernel, np.zeros((2, 3), "float32"))
    (folder / "unrelated.py").write_text("# edited")
    assert digest(kernel, np.ones((2, 3), "float32")) == first
    assert digest(kernel, np.zeros((3, 2), "float32")) != first
    assert digest(kernel, np.zeros((2, 3), "int32")) != first
    (folder / "deep.py").write_text("TILE = 64")
    assert digest(kernel, np.zeros((2, 3), "float32")) != first


@pytest.mark.parametrize(
    ("top", "body", "before", "after"),
    [
        ("from .config import CHOICE", "CHOICE", "CHOICE = nl.float16", "CHOICE = nl.bfloat16"),
        ("from .config import CHOICE", "CHOICE", "CHOICE = nl.add, nl.sbuf", "CHOICE = nl.multiply, nl.sbuf"),
        ("from .config import CHOICE", "CHOICE", "CHOICE = nisa.engine.vector", "CHOICE = nisa.engine.scalar"),
        ("", "from .config import size; size()", "def size(): return 1", "def size(): return 22"),
        ("", "from . import config; config.SIZE", "SIZE = 1", "SIZE = 22"),
        ("import bundled_project.config", "bundled_project.config.SIZE", "SIZE = 1", "SIZE = 22"),
    ],
)
def test_an_edit_changes_the_digest_by_whichever_way_it_reaches_the_kernel(project, top, body, before, after):
    def digest_with(config):
        (project[0] / "config.py").write_text(f"import nki.isa as nisa, nki.language as nl\n{config}\n")
        (project[0] / "user.py").write_text(f"import nki\n{top}\n@nki.jit\ndef kernel(x):\n    {body}\n")
        forget_project()
        return digest(importlib.import_module("bundled_project.user").kernel, np.zeros(1))

    assert digest_with(before) == digest_with(before) != digest_with(after)


def test_a_method_named_like_an_imported_function_does_not_make_its_package_needed(project):
    (project[0] / "formula.py").write_text(
        "from scipy.special import softmax\ndef formula(x):\n    return x.softmax()\n"
    )
    assert "scipy" in pack(importlib.import_module("bundled_project.formula").formula).manifest["dispensable"]


def test_a_missing_package_is_excused_at_the_top_of_a_module_and_never_in_a_call(project, sdk, tmp_path):
    (project[0] / "lazy.py").write_text(LAZY)
    lazy = importlib.import_module("bundled_project.lazy")
    bundle = pack((lazy.has_it, lazy.imports_it, lazy.requires_it)).write(tmp_path / "bundle")
    script = tmp_path / "stage.py"
    script.write_text(STAGE)
    command = [sdk.folder("nki") / "bin" / "python", script, STAGES, bundle]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["3", "True", "psutil", "psutil"]


def test_the_simulators_objects_travel_by_their_names_in_nki(project):
    import nki.isa as nisa
    import nki.language as nl

    packed = pack((project[1], nl.bfloat16, nl.add, nl.sbuf, nisa.dge_mode.swdge, nisa.dma_copy, nl)).value
    assert b"trnlab" not in packed
    for name in b"nki.language:bfloat16", b"nki.language:sbuf", b"nki.isa:dge_mode.swdge", b"nki.isa:dma_copy":
        assert name in packed


def test_a_kernel_keeps_its_config_and_the_kinds_of_its_dependencies(project):
    import nki

    config = nki.compiler.CompileConfig(allocation=nki.compiler.Allocation.LINEAR, prefetch_auto=True)
    edges = [("store", nki.isa.instruction("load"))]
    kernel = nki.jit(project[1].func, compile_config=config).with_schedule(edges, kind=nki.isa.dependency.schedule)
    packed = pack(kernel).value
    assert b"trnlab" not in packed
    arrived, _ = stage_bundle._Unpickler(io.BytesIO(packed)).load()
    ((consumer, producer, kind),) = arrived.schedule
    assert (arrived.name, arrived.configs) == (kernel.name, kernel.configs)
    assert (consumer, producer.reference.name, kind) == ("store", "load", nki.isa.dependency.schedule)


def test_outputs_of_a_launch_that_simulation_cannot_finish_take_an_inputs_dtype(project):
    x = np.ones((2, 3), "bfloat16")
    call = Call(sim.Request(project[1], (x, "bfloat16"), {}, 1, "trn2"))
    simulated = call.simulate()
    assert not simulated.finished
    output = call.deliver(simulated, simulated.name(Written([x.view("V2")], {}), call.inputs))
    assert (output.dtype, output.tolist()) == (x.dtype, x.tolist())
