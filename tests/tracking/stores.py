"""Stores and results for tests. Creating a store takes seconds, so they are copies of one template."""

import atexit
import functools
import shutil
import sys
import tempfile
import textwrap
from pathlib import Path

from trnlab import settings
from trnlab.cases.errors import UnfitEnvironmentError
from trnlab.cases.result import Result, Status
from trnlab.gate import Gate
from trnlab.sweeps.stored import LateGate
from trnlab.timing import LineCost
from trnlab.tracking import Provenance, embedded, layout, lookup, syncing


@functools.cache
def _template():
    folder = Path(tempfile.mkdtemp(prefix="trnlab-template-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    embedded.prepare(folder / "mlflow.db")
    return folder / "mlflow.db"


def new_store(folder):
    """Put an empty store at `folder`/mlruns/mlflow.db, and return its URI."""
    database = Path(folder).resolve() / embedded.DEFAULT
    database.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(_template(), database)
    return embedded.uri_of(database)


def result(case="suite/double[rows=128]", latency=100.0, transfers=64, **fields):
    """A simulated result whose time goes to one DMA line."""
    line = LineCost("kernel.py", 84, "double", "nisa.dma_copy(x_sb, x)", "dma_copy", "dma", transfers, latency, 4096)
    defaults = {
        "suite": case.partition("/")[0],
        "params": {"rows": 128},
        "lnc": 1,
        "backend": "sim",
        "machine": "trn2",
        "method": "estimate",
        "model_version": "1",
        "status": Status.PASSED,
        "metrics": {"estimated_latency_us": latency, "max_abs_err": 1e-3},
        "profile": [line],
        "code_hash": f"code-{transfers}",
    }
    return Result(case=case, **defaults | fields)


def provenance(**fields):
    """A sweep's record with a token wheel, which saves packing a real one."""
    return Provenance(**{"backend": "sim", "seed": 0, "files": {"wheel/token.whl": Path(__file__)}} | fields)


def record(store, results, render=None, **facts):
    """Gate and log one whole sweep. Returns its run id and the judged results."""
    with store.start_sweep(provenance(origin=store.connection.repository.origin, **facts)) as sweep:
        gate = Gate(sweep.current, sweep.history())
        judged = [sweep.log(gate.judge(each)) for each in results]
        sweep.finish(render(judged, sweep.current, gate) if render else {"report.html": "<p>Report</p>"})
    return sweep.run_id, judged


def artifact(store, run_id, series, name):
    return lookup.case_file(store.connection, run_id, layout.series_key(series), name)


def sync(store, redirect=False):
    """What was uploaded. A problem is raised."""
    problems = []
    synced = list(syncing.sync(store.connection, redirect, LateGate(settings.load()), problems.append))
    if problems:
        raise UnfitEnvironmentError("\n".join(problems))
    return synced


def script(code):
    """The command that runs the code in another process, with this module's helpers and `Store` at hand."""
    root = str(Path(__file__).parents[2])
    prelude = f"import sys; sys.path.insert(0, {root!r}); from {__name__} import *; from trnlab.tracking import Store"
    return [sys.executable, "-c", f"{prelude}\n{textwrap.dedent(code)}"]
