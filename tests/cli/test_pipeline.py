"""The parts of the pipeline that only a measuring backend reaches."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from trnlab import settings
from trnlab.backends.base import blank_result
from trnlab.cases.errors import UnfitEnvironmentError
from trnlab.cases.result import Status
from trnlab.cli.options import SweepOptions
from trnlab.cli.pipeline import run_sweep
from trnlab.gate import Sweep
from trnlab.tracking import Store

SCRIPT = Path("latencies.json")


@dataclass
class Scripted:
    """Measures what a file tells it to, one entry a run."""

    name: str = "neuron"

    def blank(self, task):
        return blank_result(task, backend=self.name, machine="scripted", method="scripted")

    def prepare(self):
        pass

    def run(self, case, task, workdir):
        latency, *rest = json.loads(SCRIPT.read_text())
        SCRIPT.write_text(json.dumps(rest))
        if latency == "fault":
            return self.blank(task).model_copy(update={"message": "bad memory", "details": {"stops_sweep": "yes"}})
        samples = [latency + 0.01 * step for step in range(20)]
        return self.blank(task).model_copy(update={"status": Status.PASSED, "samples": {"device_latency": samples}})


def sweep(project, latencies, keyword="rows=4", **arguments):
    SCRIPT.write_text(json.dumps(latencies))
    chosen = {"suites": (str(project.suite()),), "keyword": keyword, "lncs": (1,), "target": "trn2", "jobs": 1}
    rest = {"settings": settings.load(), "timeout": 60, "seed": 0, "results": Path("results.jsonl")}
    options = SweepOptions(**dict.fromkeys(SweepOptions.__annotations__) | chosen | rest | {"full": False})
    return run_sweep(options, Scripted(), command=["device"], **arguments)


@pytest.mark.parametrize(("second_run", "status", "result"), [(100, 0, "passed"), (150, 1, "regressed")])
def test_a_measured_slowdown_fails_only_if_it_repeats(project, monkeypatch, second_run, status, result):
    assert sweep(project, [100]) == 0
    history = [Sweep.of(Store().results(None), run_id=str(number), time=number) for number in range(20)]
    monkeypatch.setattr("trnlab.tracking.Recorder.history", lambda self: history)
    assert sweep(project, [150, second_run, "unused"]) == status
    assert [line["status"] for line in project.results()] == [result]
    assert json.loads(SCRIPT.read_text()) == ["unused"]


def test_a_stopped_sweep_is_no_baseline_and_can_be_finished(project):
    with pytest.raises(UnfitEnvironmentError, match="bad memory"):
        sweep(project, [100, "fault"], keyword="")
    assert Store().history("neuron") == []
    finished = [result for result in Store().results(None) if result.status == "passed"]
    assert sweep(project, [200], keyword="", earlier=finished) == 0
    assert [line["samples"]["device_latency"][0] for line in project.results()] == [100, 200]
