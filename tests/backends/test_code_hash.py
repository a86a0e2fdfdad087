"""`code_hash` changes with whatever a kernel depends on, and with nothing else."""

import importlib
import os
import re
import subprocess
import sys

import pytest

from trnlab import sim
from trnlab.backends.source_digest import code_hash
from trnlab.reach import Reach

HEADER = """
import collections, dataclasses, enum, functools, logging, os, pathlib, types
import nki, nki.language as nl, numpy as np
"""
# Where a setting may live: what a module holds, and how its kernel reads that.
PLACES = {
    "dict": ("CFG = {'tile': {'step': STEP}}", "CFG['tile']['step']"),
    "dict key": ("CFG = {STEP: 1}", "max(CFG)"),
    "list": ("STEPS = [1, STEP]", "STEPS[1]"),
    "set": ("STEPS = {'a', 'b', 'c', STEP}", "STEPS"),
    "deque": ("STEPS = collections.deque([STEP])", "STEPS[0]"),
    "range": ("STEPS = range(0, 4096, STEP)", "STEPS"),
    "array": ("STEPS = np.r_[np.zeros(5000), STEP, np.zeros(5000)]", "STEPS.max()"),
    "numpy scalar": ("S = np.int32(STEP)", "S"),
    "namespace": ("CFG = types.SimpleNamespace(step=STEP)", "CFG.step"),
    "NKI object": ("CFG = nl.NKIObject(step=STEP)", "CFG.step"),
    "proxy": ("CFG = types.MappingProxyType({'step': STEP})", "CFG['step']"),
    "named tuple": ("CFG = collections.namedtuple('Cfg', 'step')(STEP)", "CFG.step"),
    "default": ("S = STEP\ndef step(n=S): return n", "step()"),
    "keyword default": ("S = STEP\ndef step(*, n=S): return n", "step()"),
    "closure": ("def make(n): return lambda: n\nstep = make(STEP)", "step()"),
    "swapped closures": ("def make(n): return lambda: n\nT = [make(STEP), make(96 - STEP)]", "T[0]()"),
    "lambda beside another": ("T = [lambda: STEP, lambda: 1]", "T[0]()"),
    "partial": ("step = functools.partial(min, STEP)", "step(99)"),
    "cached": ("@functools.cache\ndef step(): return STEP", "step()"),
    "decorator": (
        "def times(n): return lambda f: functools.wraps(f)(lambda: n * f())\nN = STEP\n@times(N)\ndef step(): return 1",
        "step()",
    ),
    "function attribute": ("def step(): pass\nstep.n = STEP", "step.n"),
    "recursion": ("def odd(n): return even(n - 1)\ndef even(n): return odd(n) if n else STEP", "odd(3)"),
    "class attribute": ("class Cfg: step = STEP", "Cfg.step"),
    "inherited": ("class Base: _step = STEP\nclass Cfg(Base): pass", "Cfg._step"),
    "property": ("class Cfg:\n @property\n def step(self): return STEP\nCFG = Cfg()", "CFG.step"),
    "operator": ("class Cfg:\n def __getitem__(self, i): return STEP\nCFG = Cfg()", "CFG[0]"),
    "instance": ("@dataclasses.dataclass\nclass Cfg(nl.NKIObject): step: int\nCFG = Cfg(STEP)", "CFG.step"),
    "slots": ("@dataclasses.dataclass(slots=True)\nclass Cfg: step: int\nCFG = Cfg(STEP)", "CFG.step"),
    "bound method": ("class Cfg:\n def get(self): return self.n\nc = Cfg()\nc.n = STEP\nget = c.get", "get()"),
    "enum": ("class Step(enum.IntEnum): WIDE = STEP", "Step.WIDE"),
    "circle": ("CFG = {'step': STEP}\nCFG['self'] = CFG", "CFG"),
    "long chain": ("L = [STEP]\nfor _ in range(5000): L = [L]", "L"),
    "dtype": ("T = {32: nl.float32, 64: nl.bfloat16}[STEP]", "T"),
    "memory": ("B = {32: nl.sbuf, 64: nl.psum}[STEP]", "B"),
    "instruction": ("F = {32: nl.exp, 64: nl.log}[STEP]", "F"),
    "module": ("import tuning.steps", "tuning.steps.WIDE"),
    "module as a value": ("from tuning import steps\ndef pick(m): return getattr(m, 'WIDE')", "pick(steps)"),
    "import in a function": ("def step():\n from tuning.steps import WIDE\n return WIDE", "step()"),
    "environment": ("os.environ['TRNLAB_TEST_STEP'] = str(STEP)", "int(os.environ['TRNLAB_TEST_STEP'])"),
}
UNSTABLE = "HERE = pathlib.Path(__file__).parent\nFILE = __file__\nLOG = logging.getLogger('k')\nMARK = object()"


def write(folder, places, step, extra=""):
    (folder / "tuning").mkdir(parents=True)
    (folder / "tuning/steps.py").write_text(f"WIDE = {step}\n{extra}")
    for number, (setting, use) in enumerate(places):
        source = f"{HEADER}{extra}\n{setting}\n@nki.jit\ndef kernel(x):\n    return {use}\n"
        (folder / f"hashed{number}.py").write_text(re.sub(r"\bSTEP\b", str(step), source))


@pytest.fixture
def hashed(tmp_path, monkeypatch):
    sim.install()
    monkeypatch.setenv("TRNLAB_TEST_STEP", "")

    def import_and_hash(name, *what):
        write(tmp_path / name, *what)
        monkeypatch.syspath_prepend(tmp_path / name)
        try:
            return code_hash([importlib.import_module("hashed0").kernel])
        finally:
            sys.path.remove(str(tmp_path / name))
            for module in ("hashed0", "tuning", "tuning.steps"):
                sys.modules.pop(module, None)

    return import_and_hash


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_a_setting_counts_wherever_it_lives(hashed, place):
    first = hashed("first", [place], 32)
    assert hashed("changed", [place], 64) != first
    assert hashed("elsewhere", [place], 32, "# a comment\n\nUNUSED = 1") == first


def test_it_is_the_same_in_another_process_and_folder(tmp_path):
    places = [*PLACES.values(), (UNSTABLE, "HERE, FILE, LOG, MARK, __file__, lambda: x in {'a', 'b', 'c'}")]
    script = (
        "import importlib, trnlab; trnlab.sim.install(); from trnlab.backends.source_digest import code_hash\n"
        f"for n in range({len(places)}): print(code_hash([importlib.import_module(f'hashed{{n}}').kernel]))"
    )

    def hashes(folder, seed):
        write(tmp_path / folder, places, 32)
        environment = os.environ | {"PYTHONHASHSEED": seed}
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path / folder, env=environment).split()

    first = hashes("here", "1")
    assert len(set(first)) == len(places)
    assert hashes("over/there", "2") == first


def test_an_installed_package_is_followed_only_if_it_holds_kernels(tmp_path, monkeypatch):
    files = {
        "kernelpack/tiles.py": "def step(): return 32",
        "kernelpack/main.py": "import nki, plainpack as p\nfrom . import tiles\nk = nki.jit(lambda: p.f(tiles.step))",
        "plainpack/__init__.py": "def f(x): return x",
    }
    for name, text in files.items():
        (path := tmp_path / "site-packages" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    sim.install()
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    reach = Reach(importlib.import_module("kernelpack.main").k)
    assert [function.__name__ for function in reach.functions] == ["<lambda>", "step"]
    assert "plainpack" in reach.libraries


def test_a_schedule_counts_but_the_order_of_launches_does_not():
    one, other = sim.Kernel(lambda x: x), sim.Kernel(lambda x: -x)
    assert code_hash([one, other]) == code_hash([other, one[2], one]) != code_hash([one])
    assert code_hash([one.with_schedule([("store", "load")])]) != code_hash([one])
