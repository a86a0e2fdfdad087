"""Results, and a stand-in for the store, for the tests of the gate and the reports."""

from dataclasses import replace

from trnlab import vcs
from trnlab.cases.result import Result, Status
from trnlab.gate import Acceptance, Catalogue, Code, Gate, Sweep
from trnlab.timing import LineCost


def line(number, text, count, busy_us, **rest):
    op = text.partition("(")[0].rpartition(".")[2]
    fields = {"file": "/checkout/attention.py", "function": "kernel", "engine": "dma", "bytes": 0} | rest
    return LineCost(line=number, text=text, op=op, count=count, busy_us=busy_us, **fields)


def result(estimate=None, error=None, case="suite/case[n=1]", metrics=(), **rest):
    values = {"estimated_latency_us": estimate, "max_abs_err": error, **dict(metrics)}
    fields = {"suite": case.partition("/")[0], "params": {}, "lnc": 1, "backend": "sim", "status": Status.PASSED}
    fields |= {"machine": "trn2", "method": "estimate", "model_version": "1", "code_hash": f"code {estimate} {error}"}
    return Result(case=case, metrics={k: v for k, v in values.items() if v is not None}, **fields | rest)


def kernel(loads, matmuls, name="a", per_load=1, **rest):
    profile = [
        line(5, f"nisa.dma_copy({name}, b)", loads, per_load * loads),
        line(6, "nisa.nc_matmul(c, d)", matmuls, matmuls),
    ]
    return result(per_load * loads + matmuls, profile=profile, **rest)


def measured(*samples, clock="device_latency", **rest):
    return result(
        **{"backend": "neuron", "model_version": "", "samples": {clock: list(samples)}, "code_hash": f"code {samples}"}
        | rest
    )


def code_of(folder, checkout):
    """As if a sweep had read every Python file."""
    tree = vcs.Tree(folder)
    paths = sorted(folder.glob("*.py"))
    blobs = dict(zip(paths, tree.blobs(paths), strict=True))
    uncommitted = {path.name: blob for path, blob in blobs.items() if not tree.is_committed(path, blob)}
    return Code([blob for path, blob in blobs.items() if path.name not in uncommitted], uncommitted, checkout.edited)


class Lab:
    """Judges sweeps one after another, in `folder`'s git checkout if one is given."""

    def __init__(self, folder=None, thresholds=None):
        self.folder, self.thresholds, self.sweeps = folder, thresholds, []

    def sweep(self, results, baseline=None, listed=None, **facts):
        checkout = self.folder and vcs.describe(self.folder)
        if checkout:
            facts |= {name: getattr(checkout, name) for name in ("commit", "branch", "commit_time", "author_time")}
            facts |= {"code": (code := code_of(self.folder, checkout)), "dirty": code.dirty}
        facts |= {"run_id": f"run{len(self.sweeps)}", "time": len(self.sweeps)}
        facts.setdefault("suites", {one.suite: f"{one.suite}.py" for one in results})
        lineage, catalogue = checkout and vcs.lineage(self.folder), listed and Catalogue(set(listed))
        self.gate = Gate(Sweep(**facts), self.sweeps, lineage, self.thresholds, baseline, catalogue)
        self.gate.renames.follow(results)
        judged = [self.gate.judge(one) for one in results]
        self.sweeps.append(Sweep.of(judged, **facts))
        return judged

    def run(self, one, **facts):
        """The judged result of a sweep of one case. A number stands for a result with that estimate."""
        return self.sweep([one if isinstance(one, Result) else result(one)], **facts)[0]

    def outcome(self, one, **facts):
        return self.run(one, **facts).verdicts[0].outcome

    def accept(self, index=-1):
        sweep = self.sweeps[index]
        self.sweeps[index] = replace(sweep, acceptances=dict.fromkeys(sweep.points, Acceptance("Ada", "worth it")))
