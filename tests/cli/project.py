"""A user's folder with suites in it, and the `trnlab` command run there."""

import json
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
from click.testing import CliRunner

from tests.tracking.stores import new_store
from trnlab.cli import main

KERNELS = """\
import nki
import nki.isa as nisa
import nki.language as nl

WIDTH = 512


@nki.jit
def scale(x, factor=2.0):
    out = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
    rows, columns = x.shape
    for top in range(nl.program_id(0) * 128, rows, nl.num_programs(0) * 128):
        bottom = min(top + 128, rows)
        for left in range(0, columns, WIDTH):
            right = min(left + WIDTH, columns)
            tile = nl.ndarray((bottom - top, right - left), dtype=x.dtype, buffer=nl.sbuf)
            nisa.dma_copy(dst=tile, src=x[top:bottom, left:right])
            nisa.tensor_scalar(dst=tile, data=tile, op0=nl.multiply, operand0=factor)
            nisa.dma_copy(dst=out[top:bottom, left:right], src=tile)
    return out
"""
PRELUDE = """\
import os
import time

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
from kernels import scale

import trnlab


def doubling(rng, rows=4, columns=8, dtype="float32", **changes):
    x = rng.standard_normal((rows, columns)).astype(dtype)
    return trnlab.Case(**{"kernel": scale, "args": (x,), "reference": lambda x: x * 2} | changes)


"""
PASSING = """
@trnlab.sweep(rows=[4, 256])
def double(rng, rows):
    return doubling(rng, rows, 512)
"""


@dataclass
class Outcome:
    status: int
    output: str
    results: list

    def __getitem__(self, function):
        """The one result of a sweep function."""
        (result,) = [result for result in self.results if result["case"].split("/")[1].partition("[")[0] == function]
        return result


class Project:
    def __init__(self, folder):
        self.folder = Path(folder).resolve()
        self.write("kernels.py", KERNELS)
        new_store(self.folder)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def suite(self, body=PASSING, name="mine.py"):
        return self.write(name, PRELUDE + textwrap.dedent(body))

    def edit(self, name, old, new):
        path = self.folder / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def site(self, name, text):
        """`name:line` of the one line that holds the text."""
        (line,) = [n for n, code in enumerate((self.folder / name).read_text().splitlines(), 1) if text in code]
        return f"{name}:{line}"

    def trnlab(self, *arguments):
        """Run the command in this process, which has paid for importing MLflow once. It must be in the folder."""
        outcome = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        return Outcome(outcome.exit_code, outcome.output, self.results())

    def simulate(self, *arguments, suite="mine.py", lnc=1):
        chosen = [*(["--suite", suite] if suite else []), *(["--lnc", lnc] if lnc else [])]
        return self.trnlab("simulate", "--jobs", 1, "--results", "results.jsonl", *chosen, *arguments)

    def start(self, *arguments, **popen):
        command = [sys.executable, "-m", "trnlab", *map(str, arguments)]
        return subprocess.Popen(
            command, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **popen
        )

    def results(self):
        path = self.folder / "results.jsonl"
        return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()] if path.exists() else []

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *identity, *arguments], cwd=self.folder, check=True, capture_output=True)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the wait ran out"
        time.sleep(0.1)
    return value


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
