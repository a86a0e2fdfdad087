"""A small project in git. Narrowing its kernel's loads from a step of 2048 to 32 slows it from 17.6 to 56.1 µs."""

import json
import zipfile

from tests.cli.project import Project
from trnlab.tracking import Store

KERN = """\
import nki
import nki.isa as nisa
import nki.language as nl

STEP = 2048


@nki.jit
def triple(x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    t = nl.ndarray(x.shape, x.dtype, buffer=nl.sbuf)
    for i in range(0, x.shape[1], STEP):
        nisa.dma_copy(dst=t[:, i : i + STEP], src=x[:, i : i + STEP])
    nisa.tensor_scalar(dst=t, data=t, op0=nl.multiply, operand0=3.0)
    nisa.dma_copy(dst=out, src=t)
    return out
"""
MINE = """\
import trnlab
from kern import triple


@trnlab.sweep(rows=[128], cols=[2048])
def scale(rng, rows, cols):
    x = rng.standard_normal((rows, cols)).astype("float32")
    return trnlab.Case(kernel=triple, args=(x,), reference=lambda x: x * 3)
"""
SETTINGS = '[tool.trnlab]\nsuites = ["mine.py"]\n'


class Checkout(Project):
    def __init__(self, folder):
        super().__init__(folder)
        (self.folder / "kernels.py").unlink()
        ignored = "mlruns/\nresults.jsonl\n__pycache__/\nlocal*\n"
        self.add({"kern.py": KERN, "mine.py": MINE, "pyproject.toml": SETTINGS, ".gitignore": ignored})
        self.git("init", "--initial-branch", "main")
        self.commit(self.folder.name)

    def add(self, files):
        for name, text in files.items():
            self.write(name, text)

    def move(self, old, new):
        (self.folder / new).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / old).rename(self.folder / new)

    def commit(self, message="Change"):
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", message)

    def slow(self, name="kern.py"):
        self.edit(name, "2048", "32")
        self.commit("Narrow the loads")

    def sim(self, *arguments):
        return self.simulate("--results", self.folder / "results.jsonl", *arguments, suite=None)

    def stored(self):
        """The content of every file in the store, and of those inside its wheels, by path."""
        files = {str(path): path.read_bytes() for path in (self.folder / "mlruns").rglob("*") if path.is_file()}
        for name in [name for name in files if name.endswith(".whl")]:
            with zipfile.ZipFile(name) as wheel:
                files |= {f"{name}/{member}": wheel.read(member) for member in wheel.namelist()}
        return files

    def holders(self, text):
        return [name for name, content in self.stored().items() if text.encode() in content]

    def suite_files(self, run_id):
        folder = self.folder / "mlruns/mlartifacts/trnlab" / run_id / "artifacts/suites"
        return {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}

    def is_dirty(self):
        return next(Store(root=self.folder).connection.sweeps(limit=1)).data.tags["dirty"] == "true"


def install(site, name, files, source):
    """What `pip install SOURCE` leaves in a site-packages folder."""
    for file, text in files.items():
        (site / file).parent.mkdir(parents=True, exist_ok=True)
        (site / file).write_text(text)
    info = site / f"{name}-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (info / "RECORD").write_text("".join(f"{file},,\n" for file in files))
    (info / "direct_url.json").write_text(json.dumps({"url": source.as_uri(), "dir_info": {}}))


def last_line(outcome):
    return outcome.output.splitlines()[-1]


def headline(outcome):
    return outcome.output.splitlines()[-2]


def statuses(outcome):
    return outcome.status, *(result["status"] for result in outcome.results)
