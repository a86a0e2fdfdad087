"""Timing two versions of one case in turns, where a backend times the user's code in the worker itself.

The versions have modules of the same names, so each gets a process. Both are forked from one that has imported the
framework and none of the user's code: two that were started apart differ by where their libraries happen to lie.
"""

from __future__ import annotations

import itertools
import multiprocessing
import os
import random
import time
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np

from trnlab.backends import supervisor, weighted
from trnlab.backends.base import Repeatable, TimesInWorker
from trnlab.cases import suite
from trnlab.cases.result import Pairs
from trnlab.cases.sites import describe_exception
from trnlab.cases.task import Task
from trnlab.execution import jobs
from trnlab.execution.workplace import Workplace
from trnlab.gate.latency import typical
from trnlab.gate.pairs import judge_pairs

BATCH = 16
"""The pairs after which it is seen whether they are enough."""
MOST_PAIRS = 256
ENOUGH_S = 30.0
"""No further batch starts after this time."""
_TURNS = 8
"""Of each side, in one pair."""
_LIFE_IN_STARTS = 3
"""The processes are kept for this many times as long as they took to start."""

Samples = dict[str, list[float]]


class Side(NamedTuple):
    place: Workplace
    task: Task
    code_hash: str = ""
    """What the case's code must come to, if that is known."""


class _Lost(Exception):
    """A side cannot be timed."""


def take_turns(backend: TimesInWorker, baseline: Side, candidate: Side, least_pct: float) -> dict[str, Pairs] | str:
    """The pairs by clock, or why there are none. It goes on until they tell a slowdown of `least_pct` from none."""
    pairs: dict[str, Pairs] = defaultdict(lambda: Pairs(baseline=[], candidate=[]))
    deadline = time.monotonic() + ENOUGH_S
    try:
        with closing(_timed_pairs(backend, baseline, candidate)) as timed:
            for count, (starts, old, new) in enumerate(timed, start=1):
                for clock in old:
                    pairs[clock].baseline.append(typical(old[clock]))
                    pairs[clock].candidate.append(typical(new[clock]))
                if count % BATCH == 0:
                    gated = next(iter(pairs.values()))
                    seen = judge_pairs(gated.baseline, gated.candidate, least_pct)
                    is_over = seen.is_clear or count >= MOST_PAIRS or time.monotonic() > deadline
                    if is_over and (starts > 1 or not seen.regressed):
                        break
    except _Lost as lost:
        return str(lost)
    return dict(pairs)


def _timed_pairs(backend: TimesInWorker, baseline: Side, candidate: Side) -> Generator[tuple[int, Samples, Samples]]:
    """A process can be lucky with its heap for as long as it lives, so both are replaced as often as is cheap.

    Each pair comes with the number of times that they were started.
    """
    for starts in itertools.count(1):
        began = time.monotonic()
        with _forked(backend, baseline, "the baseline") as old, _forked(backend, candidate, "the case") as new:
            for side in old, new:
                side.answer()
            worth_it = began + _LIFE_IN_STARTS * (time.monotonic() - began)
            for _ in range(BATCH):
                supervisor.restart_clock()
                yield starts, *_one_pair([old, new])
                if time.monotonic() > worth_it:
                    break


def _one_pair(sides: Sequence[_Child]) -> tuple[Samples, Samples]:
    """On one CPU, with the inputs at new addresses, and in a random order, so that no side keeps an advantage."""
    cpu = random.choice(sorted(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else None
    order = random.sample(range(len(sides)), len(sides))
    samples: list[Samples] = [defaultdict(list) for _ in sides]
    for index in order:
        sides[index].ask("move", cpu)
    for turn in range(_TURNS):
        for index in order if turn % 2 else order[::-1]:
            for clock, times in sides[index].ask("time").items():
                samples[index][clock] += times
    return samples[0], samples[1]


class _Child(NamedTuple):
    name: str
    connection: Connection

    def ask(self, *request: Any) -> Any:
        with suppress(OSError):  # then there is no answer either
            self.connection.send(request)
        return self.answer()

    def answer(self) -> Any:
        try:
            answer = self.connection.recv()
        except (EOFError, OSError):
            answer = _Lost("its process died")
        if isinstance(answer, _Lost):
            raise _Lost(f"{self.name} cannot be timed: {answer}")
        return answer


@contextmanager
def _forked(backend: TimesInWorker, side: Side, name: str) -> Iterator[_Child]:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=_serve, args=(backend, side, theirs, ours))
    with ours:
        with theirs:
            process.start()
        try:
            yield _Child(name, ours)
        finally:
            process.kill()
            process.join()


def _serve(backend: TimesInWorker, side: Side, parent: Connection, inherited: Connection) -> None:
    inherited.close()  # or this process would not notice its parent's end
    supervisor.connection = None
    try:
        os.chdir(side.place.cwd)
        side.place.enter()
        task = side.task
        with jobs.under_release(task.source, task.nki), jobs.launch_settings(task.lnc, task.target):
            parts = _prepared(backend, side)
            parent.send(None)
            while True:
                parent.send(_answer(parts, *parent.recv()))
    except BaseException as error:
        with suppress(OSError):
            parent.send(error if isinstance(error, _Lost) else _Lost(describe_exception(error)))


def _prepared(backend: TimesInWorker, side: Side) -> list[tuple[Repeatable, float]]:
    """The case, or the parts of a weighted total, each with its weight."""
    task = side.task
    if total := suite.load_totals(task.source).get(task.case):
        cases = [(part.sweep.build(part.case, task.seed, part.row.values), part.weight) for part in total]
    else:
        sweep, row = suite.load(task.source)[task.case]
        cases = [(sweep.build(task.inputs_of or task.case, task.seed, row.values), 1.0)]
    parts = [(backend.repeatable(case), weight) for case, weight in cases]
    hashes = [part.code_hash for part, _ in parts]
    if side.code_hash not in ("", weighted.digest(hashes) if total else hashes[0]):
        raise _Lost("its source no longer gives the code and values that were measured")
    return parts


def _answer(parts: Sequence[tuple[Repeatable, float]], request: str, cpu: int | None = None) -> Samples | None:
    if request == "move":
        for part, _ in parts:
            part.move(cpu)
        return None
    timed = [(part.time(), weight) for part, weight in parts]
    if len(timed) == 1 and timed[0][1] == 1:
        return timed[0][0]
    return {clock: [sum(weight * float(np.min(each[clock])) for each, weight in timed)] for clock in timed[0][0]}
