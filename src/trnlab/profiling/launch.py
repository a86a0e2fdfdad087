"""The profile of one launch."""

from __future__ import annotations

from trnlab.profiling.advice.scene import Scene
from trnlab.profiling.advice.search import advise
from trnlab.profiling.idle import tracks
from trnlab.profiling.labels import label_tasks
from trnlab.profiling.memory import memories
from trnlab.profiling.path import path_bars, path_lines, whole_path
from trnlab.profiling.results import Profile
from trnlab.timing import Costs
from trnlab.timing.model import schedule_trace, summarize
from trnlab.trace import Trace
from trnlab.trace.collector import collector_paused


def profile(trace: Trace, costs: Costs = None, *, advice: bool = True, lnc: int | None = None) -> Profile:
    """Why a launch takes the time that it does, under a cost table as for `trnlab.timing.estimate`.

    `lnc` is the number of cores that the launch could have used; by default, those that it did.
    """
    with collector_paused():
        run = schedule_trace(trace, costs)
        labels, of_task = label_tasks(run.graph)
        links, held = whole_path(run), memories(run)
        tips, untried = advise(Scene(run, held, lnc or trace.lnc), links) if advice else ((), ())
        return Profile(
            kernel=trace.name,
            target=trace.target.name,
            lnc=trace.lnc,
            rank=trace.rank,
            instructions=len(trace.instructions),
            estimate=summarize(run),
            critical_path=path_lines(run, links, labels, of_task),
            tracks=tracks(run, labels, of_task),
            memories=held,
            advice=tips,
            untried=untried,
            path_bars=path_bars(links, of_task),
            labels=labels,
            statements=trace.statements,
        )
