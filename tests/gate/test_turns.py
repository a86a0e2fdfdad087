"""Verdicts from timing the baseline's program and the case in turns. All times here are made up."""

from datetime import UTC, datetime

import numpy as np
import pytest

from tests.gate.results import Lab, line, measured
from trnlab.cases.result import Pairs
from trnlab.gate import Gate, Sweep, TakenTurns, Thresholds, judge_pairs
from trnlab.gate.records import Entry, Grant, Grants, Record
from trnlab.report.summary import Summary

DEVICE, HOST = "device_latency", "host_latency"


def pairs(old, new, noise=0.001, count=16, seed=0):
    """A machine whose speed wanders far more than the two sides differ."""
    rng = np.random.default_rng(seed)
    machine = np.exp(rng.normal(0, 10 * noise, count))
    baseline, candidate = (list(us * machine * np.exp(rng.normal(0, noise, count))) for us in (old, new))
    return Pairs(baseline=baseline, candidate=candidate)


def sweep(lab, result, grants=(), versions=None, **in_turns):
    """Judge as a sweep does. Each keyword gives the two sides' times on a clock."""
    facts = {"run_id": f"run{len(lab.sweeps)}", "time": len(lab.sweeps), "versions": versions or {"runtime": "1"}}
    gate = Gate(Sweep(**facts), lab.sweeps, thresholds=lab.thresholds, grants=Grants(grants))
    wanted = gate.wants_turns(gate.judge(result))
    assert bool(wanted) == bool(in_turns)
    taken = wanted and TakenTurns(wanted.baseline, {clock: pairs(*times) for clock, times in in_turns.items()})
    judged = gate.judge(result, None, taken)
    lab.sweeps.append(Sweep.of([judged], **facts))
    return judged


@pytest.fixture
def lab():
    lab = Lab()
    sweep(lab, measured(100, code_hash="a"))
    return lab


def test_the_rule_holds_its_false_alarms_and_catches_five_percent_among_spikes():
    rng = np.random.default_rng(1)

    def flagged(ratio):
        spikes = np.where(rng.random((2, 64)) < 0.05, rng.uniform(1, 3, (2, 64)), 1)
        old, new = rng.uniform(100, 300, 64) * np.exp(rng.normal(0, 0.02, (2, 64))) * spikes
        return judge_pairs(old, new * ratio).regressed

    assert sum(flagged(1.0) for _ in range(600)) <= 3
    assert sum(flagged(1.05) for _ in range(100)) >= 90


@pytest.mark.parametrize(
    ("ratio", "regressed", "improved"), [(1.011, True, False), (1.009, False, False), (0.9, False, True)]
)
def test_exact_times_are_judged_by_the_least_effect(ratio, regressed, improved):
    seen = judge_pairs([100] * 12, [100 * ratio] * 12)
    assert (seen.regressed, seen.improved, seen.is_clear) == (regressed, improved, True)
    assert (seen.change_pct, seen.detectable_pct) == pytest.approx((100 * (ratio - 1), 1))


@pytest.mark.parametrize(
    "sides", [([1] * 11, [1] * 11), ([1] * 12, [1] * 13), ([1] * 12, [0] * 12), ([np.nan] * 12,) * 2]
)
def test_pairs_that_cannot_be_judged_are_refused(sides):
    with pytest.raises(ValueError, match=r"pairs|positive"):
        judge_pairs(*sides)


def test_a_second_run_is_gated_although_a_faster_machine_hides_the_slowdown(lab):
    (verdict,) = sweep(lab, measured(84, code_hash="b"), device_latency=(80, 84)).verdicts
    assert (verdict.outcome, verdict.compared_with, verdict.turns.pairs) == ("regressed", ["run0"], 16)
    assert (verdict.change_pct, verdict.turns.baseline_shift_pct) == pytest.approx((5, -20), abs=1)
    assert verdict.step.after / verdict.step.before == pytest.approx(1.05, abs=0.002)


def test_the_same_program_at_the_same_speed_takes_no_turns(lab):
    assert sweep(lab, measured(100.5, code_hash="a")).status == "passed"


def test_a_rule_that_is_switched_off_takes_no_turns(lab):
    lab.thresholds = Thresholds(latency_pct=float("inf"))
    assert sweep(lab, measured(200, code_hash="b")).status == "passed"


@pytest.mark.parametrize(
    ("now", "in_turns", "runtime", "status", "said"),
    [
        (150, (100, 100), "1", "passed", "did not repeat"),
        (150, (150, 150), "1", "passed", "a slower machine"),
        (150, (150, 150), "2", "regressed", "not the code: runtime 1 -> 2"),
        (400, (400, 400), "1", "regressed", "the runtime or the machine got slower"),
        (180, (150, 180), "1", "regressed", "latency +20."),
    ],
)
def test_a_slower_kernel_is_told_from_a_slower_machine_or_runtime(lab, now, in_turns, runtime, status, said):
    judged = sweep(lab, measured(now, code_hash="a"), versions={"runtime": runtime}, device_latency=in_turns)
    assert judged.status == status
    assert said in judged.verdicts[0].message


@pytest.mark.parametrize(
    ("device", "host", "outcome"),
    [(1000, 1400, "regressed"), (1000, 1160, "regressed"), (1100, 1160, "unchanged"), (1500, 1540, "unchanged")],
)
def test_turns_do_not_excuse_a_longer_gap_between_executions(device, host, outcome):
    lab = Lab()
    sweep(lab, measured(samples={DEVICE: [1000], HOST: [1040]}))
    now = measured(samples={DEVICE: [device], HOST: [host]})
    judged = sweep(lab, now, device_latency=(device, device), host_latency=(host, host))
    assert [verdict.outcome for verdict in judged.verdicts] == ["unchanged", outcome]


def test_steps_under_the_limit_add_up(lab):
    assert sweep(lab, measured(100.7, code_hash="b"), device_latency=(100, 100.7)).status == "passed"
    sweep(lab, measured(100.7, code_hash="b"))
    judged = sweep(lab, measured(101.4, code_hash="c"), device_latency=(100, 101.4))
    assert (judged.status, judged.verdicts[0].compared_with) == ("regressed", ["run0"])


@pytest.mark.parametrize(("ratio", "outcome"), [(1.205, "accepted"), (1.26, "regressed")])
def test_a_record_accepts_a_ratio_on_a_machine_of_any_speed(lab, ratio, outcome):
    slow = sweep(lab, measured(120, code_hash="b"), device_latency=(100, 120))
    entry = Entry.of(slow, slow.verdicts[0])
    grant = Grant(entry, Record(by="Ada", reason="worth it", time=datetime.now(UTC), accepted=[entry]), "a.toml", True)
    judged = sweep(lab, measured(140 * ratio, code_hash="b"), [grant], device_latency=(140, 140 * ratio))
    assert judged.verdicts[0].outcome == outcome


def test_without_pairs_the_stored_runs_decide_and_the_report_says_why(lab):
    gate, slow = Gate(Sweep(run_id="now", time=9), lab.sweeps), measured(150, code_hash="b")
    first = gate.judge(slow)
    none = TakenTurns(gate.wants_turns(first).baseline, {}, "it was pruned")
    judged = gate.judge(slow, (gate.wants_rerun(first), slow), none)
    assert "confirmed by a second run" in judged.message
    assert list(Summary([judged]).caveats) == ["not timed in turns, since it was pruned"]


@pytest.mark.parametrize(("code", "status"), [("b", "regressed"), ("c", "passed")])
def test_turns_that_fail_do_not_clear_a_program_that_earlier_turns_showed_to_be_slower(lab, code, status):
    assert sweep(lab, measured(103, code_hash="b"), device_latency=(100, 103)).status == "regressed"
    for number in 8, 9:
        facts = {"run_id": f"run{number}", "time": number, "versions": {"runtime": "1"}}
        gate, result = Gate(Sweep(**facts), lab.sweeps), measured(103, code_hash=code)
        wanted = gate.wants_turns(gate.judge(result))
        judged = gate.judge(result, None, wanted and TakenTurns(wanted.baseline, {}, "it was pruned"))
        assert judged.status == status
        lab.sweeps.append(Sweep.of([judged], **facts))


@pytest.mark.parametrize(("old", "new"), [("", "--optlevel=1"), ("--optlevel=1", ""), ("-O2", "-O1")])
def test_a_flag_is_named_when_it_is_set_changed_or_unset(old, new):
    lab = Lab()
    lab.run(measured(20), versions={"python": "3", "torch": "2"} | ({"NEURON_CC_FLAGS": old} if old else {}))
    judged = lab.run(measured(30), versions={"python": "3"} | ({"NEURON_CC_FLAGS": new} if new else {}))
    assert judged.verdicts[0].causes[1:] == [f"NEURON_CC_FLAGS {old or '(none)'} -> {new or '(none)'}"]


def profiled(us, loads, dma_pct, line_us, number=5, **rest):
    text = "nisa.dma_copy(a, b)"
    metrics = {"profile_total_us": us, "profile_dma_pct": dma_pct, "profile_tensor_pct": 1000 / us}
    own = [line(number, text, loads, line_us), line(9, "nisa.nc_matmul(c, d)", 4, 10, engine="tensor")]
    estimated = [line(number, text, loads, loads)]
    return measured(us, metrics=metrics, profile=estimated, measured_profile=own, traces=[f"{loads} {number}"], **rest)


def test_the_causes_are_the_changed_lines_and_what_the_profile_measured():
    lab = Lab()
    lab.run(profiled(20, 4, 25, 5))
    (verdict,) = lab.run(profiled(50, 32, 70, 35, number=7)).verdicts
    assert verdict.causes == [
        "attention.py:7 dma_copy: 4 -> 32 transfers, +28 µs (estimated)",
        "measured by engine: DMA 5.0 -> 35.0 µs",
        "measured by line: attention.py:7 5.0 -> 35.0 µs",
    ]
    assert verdict.blamed[-1].line == 7


@pytest.mark.parametrize("number", [5, 6])
def test_a_kernel_with_the_same_trace_is_said_not_to_have_changed(number):
    lab = Lab()
    lab.run(profiled(20, 4, 25, 5, code_hash="a"))
    (verdict,) = lab.run(profiled(50, 4, 70, 35, number, code_hash="a")).verdicts
    assert verdict.causes[0] == "the kernel did not change (its trace is the same)"
