"""A repository on GitHub with no tracking server, whose jobs run the starter workflow's own step in fresh clones."""

import re
import shlex
import shutil
from contextlib import chdir
from itertools import count

from tests.cli.project import Project
from tests.infra.workflows import nox_call
from tests.sweeps.checkout import KERN
from tests.tracking.stores import new_store

CREEPING = KERN.replace("STEP = 2048", "STEP = 2048\n\n\nEXTRA = 0\n\n\nCOPIES = 0").replace(
    "    nisa.dma_copy(dst=out, src=t)\n",
    """\
    width = 8 + 420 * EXTRA
    nisa.tensor_scalar(dst=t[:, :width], data=t[:, :width], op0=nl.multiply, operand0=1.0)
    for _ in range(COPIES):
        nisa.tensor_copy(dst=t, src=t)
    nisa.dma_copy(dst=out, src=t)
""",
)
"""Each EXTRA adds between 1 and 1.5%, up to 4 of them, and each of the COPIES about a tenth."""


class Hub:
    """`author` is the one checkout in which people work. It is also what the jobs clone."""

    def __init__(self, author, scratch, keeps_cache=True):
        self.author, self._scratch, self._keeps_cache = author, scratch, keeps_cache
        self.cache = scratch / "cache"
        self._numbers = count()

    def propose(self, name, **settings):
        self.author.git("switch", "--create", name, "main")
        for setting, value in settings.items():
            path = self.author.folder / "kern.py"
            path.write_text(re.sub(rf"{setting} = \d+", f"{setting} = {value}", path.read_text()))
        self.author.commit(name)

    def pull_request(self, branch):
        runner = self._clone()
        runner.git("switch", "--detach", "origin/main")
        runner.git("merge", "--no-ff", "--no-edit", f"origin/{branch}")
        return self._job(runner, {"github.event_name": "pull_request"})

    def squash(self, branch):
        self.author.git("switch", "main")
        self.author.git("merge", "--squash", branch)
        self.author.commit(f"Merge {branch}")
        self.author.git("branch", "-D", branch)

    def push(self):
        runner = self._clone()
        runner.git("switch", "main")
        outcome = self._job(runner, {"github.event_name": "push", "github.event.before": "HEAD~"})
        if self._keeps_cache:
            shutil.rmtree(self.cache, ignore_errors=True)
            shutil.copytree(runner.folder / "mlruns", self.cache)
        return outcome

    def accept(self, failed):
        """Run the command that the job printed, in a checkout that has never seen the job's store, and commit."""
        (command,) = re.findall(r"If the change is meant: trnlab (.*)", failed.output)
        outcome = self.author.trnlab(*shlex.split(command.replace('"..."', '"It is worth it"')))
        assert outcome.status == 0, outcome.output
        self.author.commit("Accept")

    def _clone(self):
        runner = Project.__new__(Project)
        runner.folder = self._scratch / f"runner-{next(self._numbers)}"
        self.author.git("clone", ".", str(runner.folder))
        return runner

    def _job(self, runner, context):
        if self.cache.exists():
            shutil.copytree(self.cache, runner.folder / "mlruns")
        call = nox_call("starter", "simulate", context, runner.folder, self._scratch)
        if not self.cache.exists():
            new_store(runner.folder)  # only because creating one is slow
        with chdir(runner.folder):
            return runner.trnlab(call.session, *call.arguments, "--lnc", 1, "--jobs", 1)
