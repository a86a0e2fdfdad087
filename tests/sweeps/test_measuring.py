"""The parts of the pipeline that only a measuring backend reaches."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from trnlab.backends.base import blank_result
from trnlab.cases.errors import UnfitEnvironmentError
from trnlab.cases.result import Status
from trnlab.gate import Sweep
from trnlab.sweeps.job import Job
from trnlab.sweeps.options import Request, SweepOptions
from trnlab.sweeps.outputs import Outputs
from trnlab.sweeps.pipeline import run_sweep
from trnlab.tracking import Store

SCRIPT = Path("latencies.json")


@dataclass
class Scripted:
    """Measures what a file tells it to, one entry a run."""

    name: str = "neuron"
    real_nki = False

    def blank(self, task):
        return blank_result(task, backend=self.name, machine="scripted", method="scripted")

    def prepare(self):
        pass

    def run(self, case, task, workdir):
        latency, *rest = json.loads(SCRIPT.read_text())
        SCRIPT.write_text(json.dumps(rest))
        if latency == "fault":
            return self.blank(task).model_copy(update={"message": "bad memory", "stops_sweep": True})
        if latency == "wrong":
            return self.blank(task).model_copy(update={"status": Status.FAILED, "message": "5 elements differ"})
        samples = [latency + 0.01 * step for step in range(20)]
        return self.blank(task).model_copy(update={"status": Status.PASSED, "samples": {"device_latency": samples}})


def sweep(project, latencies, keyword="rows=4", **job):
    SCRIPT.write_text(json.dumps(latencies))
    options = SweepOptions.of(Request(suites=project.suite(), k=keyword, lnc=1, jobs=1))
    with Outputs("results.jsonl", None) as outputs:
        return run_sweep(options, Job(Scripted(), ["device"], **job), outputs).exit_status


@pytest.mark.parametrize(("second_run", "status", "result"), [(100, 0, "passed"), (150, 1, "regressed")])
def test_a_measured_slowdown_fails_only_if_it_repeats(project, monkeypatch, second_run, status, result):
    assert sweep(project, [100]) == 0
    history = [Sweep.of(Store().results(None), run_id=str(number), time=number) for number in range(20)]
    monkeypatch.setattr("trnlab.tracking.Recorder.history", lambda *_: history)
    assert sweep(project, [150, second_run, "unused"]) == status
    assert [line["status"] for line in project.results()] == [result]
    assert json.loads(SCRIPT.read_text()) == ["unused"]


def test_a_wrong_output_in_a_second_run_fails_the_case(project):
    assert sweep(project, [100]) == 0
    assert sweep(project, [150, "wrong"]) == 1
    (result,) = project.results()
    assert result["status"] == "failed"
    assert result["message"].startswith("The case passed once, but failed a second run: 5 elements differ")


def test_a_stopped_sweep_is_no_baseline_and_can_be_finished(project):
    with pytest.raises(UnfitEnvironmentError, match="bad memory"):
        sweep(project, [100, "fault"], keyword="")
    assert Store().history("neuron") == []
    finished = [result for result in Store().results(None) if result.status == "passed"]
    assert sweep(project, [200], keyword="", earlier=finished) == 0
    assert [line["samples"]["device_latency"][0] for line in project.results()] == [100, 200]
