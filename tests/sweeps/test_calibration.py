"""`trnlab calibrate`, on synthetic timings: a known cost table makes them, with noise. None is a measurement."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pytest

from trnlab import timing
from trnlab.backends.base import blank_result
from trnlab.backends.simulator import Simulator
from trnlab.cases.errors import UsageError
from trnlab.cases.result import Status
from trnlab.sweeps import calibration
from trnlab.sweeps.job import Job
from trnlab.sweeps.options import Request, SweepOptions
from trnlab.sweeps.outputs import Outputs
from trnlab.sweeps.pipeline import run_sweep
from trnlab.tracking import Store

BUNDLED = timing.cost_table("trn2")
KNOWN = {"launch_us": 12.0, "software_issue_us": 1.0}
SUITE = """
@trnlab.sweep(tiles=[1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64], columns=[8])
def double(rng, tiles, columns):
    return doubling(rng, 128 * tiles, columns)
"""


@dataclass
class Synthetic:
    name: str = "neuron"
    real_nki = False

    def blank(self, task):
        return blank_result(task, backend=self.name, machine="synthetic timings", method="synthetic")

    def prepare(self):
        pass

    def run(self, case, task, workdir):
        costs = replace(BUNDLED, chip=replace(BUNDLED.chip, **KNOWN))
        simulated = Simulator(costs=costs).run(case, task, workdir)
        noise = np.random.default_rng(task.params["tiles"]).normal(0, 0.02)
        kept = {name: getattr(simulated, name) for name in ("traces", "kernels")}
        kept["artifacts"] = {name: path for name, path in simulated.artifacts.items() if name.endswith(".trace")}
        samples = {"device_latency": [simulated.metrics["estimated_latency_us"] * (1 + noise)]}
        return self.blank(task).model_copy(update={"status": Status.PASSED, "samples": samples, **kept})


def test_known_constants_are_found_again_and_then_used(project, monkeypatch):
    with Outputs(None, None) as outputs:
        options = SweepOptions.of(Request(suites=project.suite(SUITE), lnc=1, jobs=1))
        assert run_sweep(options, Job(Synthetic(), ["device"]), outputs).exit_status == 0
    before = project.simulate("-k", "tiles=64")["double"]["metrics"]["estimated_latency_us"]

    outcome = project.trnlab("calibrate")
    assert outcome.status == 0, outcome.output
    assert "12 cases on synthetic timings" in outcome.output
    fitted = timing.load_costs("costs.toml")
    assert {name: getattr(fitted.chip, name) for name in KNOWN} == pytest.approx(KNOWN, rel=0.15)
    before_fit, _, left_out = map(float, re.findall(r"([\d.]+)% +[\d.]+%", outcome.output))
    assert left_out < 4 < 20 < before_fit

    project.write("pyproject.toml", '[tool.trnlab]\ncosts = "costs.toml"\n')
    after = project.simulate("-k", "tiles=64")["double"]
    assert (after["status"], after["model_version"]) == ("passed", fitted.version)
    assert after["verdicts"][0]["baseline"] == after["metrics"]["estimated_latency_us"] > 1.2 * before

    (sweep,) = Store().history("neuron")
    small = {series: point for series, point in sweep.points.items() if point.params["tiles"] <= 3}
    with pytest.raises(UsageError, match=r"too few cases.* traces of 3 on trn2"):
        calibration.calibrate([replace(sweep, points=small)], "trn2")
    with pytest.raises(UsageError, match=r"traces of 0 on trn1 \(12 more"):
        calibration.calibrate([sweep], "trn1")
    monkeypatch.setattr(calibration, "LEAST_CASES", 3)
    with pytest.raises(UsageError, match="too uniform"):
        calibration.calibrate([replace(sweep, points=small)], "trn2")


@pytest.mark.parametrize(
    ("text", "arguments", "said"),
    [
        (None, ["calibrate"], "too few cases"),
        ('chip = "trn2"', ["calibrate"], "calibrate did not write it"),
        ("price = 3", ["calibrate", "-o", "costs.toml"], "is no cost table"),
        (None, ["calibrate", "-o", "absent/costs.toml"], "there is no folder"),
        (None, ["simulate", "--costs", "costs.toml"], "--costs: cannot read the cost table"),
        ('chip = "trn1"', ["simulate", "--costs", "costs.toml"], "is for trn1"),
    ],
)
def test_what_cannot_be_used_is_refused_and_no_file_is_lost(project, text, arguments, said):
    table = project.write("costs.toml", text) if text else None
    outcome = project.trnlab(*arguments)
    assert (outcome.status, said in outcome.output) == (2, True), outcome.output
    assert table.read_text() == text if table else not (project.folder / "costs.toml").exists()
