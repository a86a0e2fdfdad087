"""The rule that moves instructions off a busy engine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from trnlab.profiling.advice.change import Change
from trnlab.profiling.advice.scene import Scene, Spot, group
from trnlab.trace.record import Form


def other_engine(scene: Scene, every: int) -> Iterator[Spot]:
    """Instructions that name no engine, and that a second one can run: all of a line's, or every second one."""
    movable = [task for task, step in scene.steps.items() if step.form.alternative]
    for stack, own in group(movable, lambda task: scene.steps[task].stack).items():
        cores = group(own, lambda task: scene.steps[task].core).values()
        if tasks := [task for on_core in cores if len(on_core) >= every**2 for task in on_core[every - 1 :: every]]:
            form = scene.steps[tasks[0]].form
            assert form.alternative is not None
            message = (
                f"This {form.op} waits for the {form.engine.name.capitalize()} Engine while another has time. Pass "
                f"engine=nisa.engine.{form.alternative.name}{' in every second iteration' * (every > 1)}. "
                "With no engine named, the compiler may already choose so."
            )
            yield Spot(stack, own, message, partial(_move, scene, tasks))


def _move(scene: Scene, tasks: Sequence[int], change: Change) -> None:
    @cache
    def moved(form: Form) -> Form:
        return replace(form, engine=form.alternative or form.engine, alternative=None)

    for task in tasks:
        change.price_as(task, replace(scene.steps[task], form=moved(scene.steps[task].form)))
