"""Random histories of a repository, played against a small model of what must regress.

The project has three lines whose costs are settings, each in a file of its own, and a case that can be renamed or
broken. A subclass says how a sweep is run: on the gate alone, or through the whole command.
"""

import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from tests.vcs.repositories import Repository

LINES = ("loads", "copies", "extra")
START = {"loads": 1, "copies": 0, "extra": 0, "name": 0, "wrong": 0}
LIMIT = 0.02
EDITS = st.one_of(
    st.tuples(st.just("loads"), st.sampled_from([1, 16, 64])),
    st.tuples(st.just("copies"), st.integers(0, 3)),
    st.tuples(st.just("extra"), st.integers(0, 4)),
    st.tuples(st.just("name"), st.integers(0, 2)),
    st.tuples(st.just("wrong"), st.sampled_from([0, 0, 0, 1])),
)
SEEDS = st.sampled_from([0, 0, 0, 1, 2])


class Swept(NamedTuple):
    exit_status: int
    compared: bool
    is_regression: bool
    inherited: bool
    """Whether the verdict says that the baseline has an open regression of its own."""


class Histories(RuleBasedStateMachine):
    FILES = {}  # noqa: RUF012

    def cost(self, line, level):
        """What a line adds to the case's time, in µs."""
        raise NotImplementedError

    def run_sweep(self, seed, baseline):
        raise NotImplementedError

    def accept_last(self):
        raise NotImplementedError

    def lose_store(self):
        raise NotImplementedError

    def __init__(self):
        super().__init__()
        self.scratch = Path(tempfile.mkdtemp())
        self.repo = Repository.create(self.scratch / "repo")
        self.repo.commit({**self.FILES, ".gitignore": "mlruns\n__pycache__\n", **self._files(START)})
        self.passed_on_main = {}
        self.swept = []
        self.accepted = dict.fromkeys(LINES, 0)
        self.last = None
        self.branches = 0

    def teardown(self):
        shutil.rmtree(self.scratch)

    @initialize(sweep_first=st.sampled_from([True, True, True, False]))
    def start(self, sweep_first):
        if sweep_first:
            self.sweep(0)

    # What people do to the repository.

    @rule(edit=EDITS)
    def edit(self, edit):
        self.repo.write(self._files(dict([edit])))

    @rule(edit=EDITS, seed=SEEDS)
    def commit_and_sweep(self, edit, seed):
        self.commit(edit)
        self.sweep(seed)

    @rule(edit=EDITS)
    def commit(self, edit):
        self.edit(edit)
        self._commit()

    @rule()
    def discard(self):
        self.repo.git("checkout", ".")

    @rule()
    def branch(self):
        self._commit()
        self.branches += 1
        self.repo.git("switch", "--create", f"branch-{self.branches}", "main")

    @rule(number=st.integers(0, 5))
    def switch(self, number):
        self._commit()
        names = self.repo.git("branch", "--format=%(refname:short)").split()
        self.repo.git("switch", names[number % len(names)])

    @precondition(lambda self: self._branch() != "main")
    @rule()
    def rebase(self):
        self._commit()
        self.repo.git("rebase", "--strategy-option=theirs", "main")

    @precondition(lambda self: self._branch() != "main")
    @rule(how=st.sampled_from(["--squash", "--no-ff", "--ff"]))
    def merge(self, how):
        self._commit()
        name = self._branch()
        self.repo.git("switch", "main")
        self.repo.git("merge", how, "--no-edit", "--strategy-option=theirs", name)
        self._commit()
        self.repo.git("branch", "-D", name)

    @precondition(lambda self: len(self.repo.git("log", "-1", "--format=%P").split()) == 1)
    @rule()
    def revert(self):
        self.repo.git("checkout", ".")
        self.repo.git("revert", "--no-commit", "HEAD")
        self._commit()

    @rule()
    def lose_the_cache(self):
        self.lose_store()
        self.passed_on_main, self.last = {}, None

    # What they do with trnlab.

    @rule(seed=SEEDS)
    def sweep(self, seed):
        fork = self.repo.git("merge-base", "HEAD", "main")
        known = [commit for commit in self._trunk(fork) if commit in self.passed_on_main]
        outcome = self._judge(seed, None, [self.passed_on_main[commit] for commit in known])
        if self._total(self._state()) <= min(map(self._total, self.swept)):
            assert not outcome.is_regression, "nothing that was ever run is faster"

    @precondition(lambda self: self._branch() != "main")
    @rule(seed=SEEDS, accept=st.booleans())
    def pull_request(self, seed, accept):
        self._commit()
        fork = self.repo.git("merge-base", "HEAD", "main")
        base, now = self._state(fork), self._state()
        adds = self._total(now) > self._total(base)
        history = [self.passed_on_main[each] for each in self._trunk(fork) if each in self.passed_on_main and not seed]
        outcome = self._judge(
            seed, fork, [] if base["wrong"] else [base, *history * (adds and self._seeds_agree)], base
        )
        assert adds or not outcome.is_regression, "a change that adds nothing is never failed"
        if accept and outcome.is_regression:
            self.accept()
            self._commit()
            self.lose_the_cache()
            assert self.run_sweep(seed, fork).exit_status == 0, "its record holds on a fresh runner"

    @precondition(lambda self: self.last and self.last[0].is_regression)
    @rule()
    def accept(self):
        outcome, state, commit, seed, baseline = self.last
        self.accept_last()
        self.accepted = {line: max(self.accepted[line], state[line]) for line in LINES}
        self.last = None
        if (state, commit) == (self._state(), self.repo.git("rev-parse", "HEAD")) and not outcome.inherited:
            assert self.run_sweep(seed, baseline).exit_status == 0, "what was accepted passes"

    # The model.

    _seeds_agree = True

    def _judge(self, seed, baseline, references, base=None):
        now, commit = self._state(), self.repo.git("rev-parse", "HEAD")
        self._seeds_agree &= not seed
        outcome = self.run_sweep(seed, baseline)
        self.swept.append(now)
        self.last = outcome, now, commit, seed, baseline
        if now["wrong"]:
            assert outcome.exit_status == 1
        elif outcome.exit_status == 0:
            assert outcome.compared or not references, "there was a baseline"
            for reference in references:
                if base is None or self._unaccepted(now, base) > 0:
                    assert self._unaccepted(now, reference) <= LIMIT * self._total(now), (now, reference, self.accepted)
            if now == self._state(commit) and self._branch() == "main" and not baseline:
                self.passed_on_main[commit] = now
        return outcome

    def _unaccepted(self, now, then):
        """How much slower the case is than it was, without what anybody ever accepted for each line."""
        allowed = {line: max(then[line], min(now[line], self.accepted[line])) for line in LINES}
        return sum(self.cost(line, now[line]) - self.cost(line, allowed[line]) for line in LINES)

    def _total(self, state):
        return self.cost("base", 1) + sum(self.cost(line, state[line]) for line in LINES)

    def _files(self, state):
        return {f"set_{name}.py": f"{name.upper()} = {value}\n" for name, value in state.items()}

    def _state(self, commit=None):
        def text(file):
            return self.repo.git("show", f"{commit}:{file}") if commit else (self.repo.root / file).read_text()

        return {name: int(text(f"set_{name}.py").split()[-1]) for name in START}

    def _trunk(self, commit):
        return self.repo.git("rev-list", "--first-parent", commit).split()

    def _branch(self):
        return self.repo.git("branch", "--show-current")

    def _commit(self):
        self.repo.git("add", "--all")
        if self.repo.git("status", "--porcelain"):
            self.repo.git("commit", "--message", "Change")
