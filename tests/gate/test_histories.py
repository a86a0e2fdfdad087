"""Random histories on the gate, with real git and real records. `nox -s bench -- histories` plays long ones."""

from dataclasses import replace
from datetime import UTC, datetime

from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.gate.histories import LINES, Histories, Swept
from tests.gate.results import code_of, line, result
from trnlab import vcs
from trnlab.gate import Acceptance, Catalogue, Gate, Headline, Sweep, Thresholds
from trnlab.gate.base import Base
from trnlab.gate.records import Grants, Record
from trnlab.sweeps import record_files

COSTS = {"base": 100, "loads": 2, "copies": 11, "extra": 1.3}


class OnTheGate(Histories):
    def __init__(self):
        super().__init__()
        self.store, self.judged, self.count = [], None, 0

    def cost(self, line, level):
        return COSTS[line] * level

    def result_of(self, state, grants=None):
        used = [(number, name) for number, name in enumerate(LINES) if state[name]]
        profile = [line(number, f"nisa.{name}(x)", state[name], self.cost(name, state[name])) for number, name in used]
        facts = {"inputs": "float32[8]", "kernels": ["k"], "status": "failed" if state["wrong"] else "passed"}
        one = result(self._total(state), case=f"s/f{state['name']}", profile=profile, **facts)
        one.acceptances = grants.committed([one.series]) if grants else []
        return one

    def run_sweep(self, seed, baseline):
        root, self.count = self.repo.root, self.count + 1
        checkout, now = vcs.describe(root), self.result_of(self._state())
        facts = {name: getattr(checkout, name) for name in ("commit", "branch", "commit_time", "author_time")}
        facts |= {"run_id": f"run{self.count}", "time": self.count, "seed": seed, "suites": {"s": "s.py"}}
        facts |= {"code": (code := code_of(root, checkout)), "dirty": code.dirty, "chose_baseline": bool(baseline)}
        current, chosen, base = Sweep(**facts), None, None
        if baseline:
            then = self.result_of(self._state(baseline), Grants(record_files.at_commit(root, baseline)))
            chosen = [Sweep.of([then], run_id="base", time=0, commit=baseline, seed=seed, suites=facts["suites"])]
            base = Base(current, self.store, vcs.lineage(root, None, baseline), Thresholds())
        grants = Grants(record_files.in_checkout(root))
        gate = Gate(current, self.store, vcs.lineage(root), None, chosen, Catalogue({now.case}), grants, base)
        gate.renames.follow([now])
        rerun = gate.wants_rerun(gate.judge(now))
        self.judged = gate.judge(now, rerun and (rerun, now))
        self.store.append(Sweep.of([self.judged], **facts))
        headline = Headline([self.judged])
        status = int(self.judged.status != "passed") or 2 * bool(baseline and headline.missed_every_baseline)
        inherited = any(verdict.open_pct for verdict in self.judged.verdicts)
        return Swept(status, bool(headline.compared), self.judged.status == "regressed", inherited)

    def accept_last(self):
        entries = record_files.entries_of([self.judged])
        record_files.write(self.repo.root, Record(by="Ada", reason="meant", time=datetime.now(UTC), accepted=entries))
        if not any(verdict.open_pct for verdict in self.judged.verdicts):
            self.store[-1] = replace(self.store[-1], acceptances={self.judged.series: Acceptance("Ada", "meant")})

    def lose_store(self):
        self.store = []


def play(machine, histories, moves, **more):
    options = {"database": None, "deadline": None, "suppress_health_check": list(HealthCheck), "derandomize": True}
    options |= {"phases": [Phase.generate], "max_examples": histories, "stateful_step_count": moves}
    run_state_machine_as_test(machine, settings=settings(**options | more))


def test_no_slowdown_that_nobody_accepted_passes_unsaid():
    play(OnTheGate, histories=12, moves=25)
