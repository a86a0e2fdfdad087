"""One rule per kind of metric. Each holds a value against readings and words the outcome."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from trnlab.cases.result import DEVICE_LATENCY, ESTIMATED_LATENCY, HOST_LATENCY, Outcome, Pairs, Result, Turns, Verdict
from trnlab.gate.acceptances import restarts, since_restart
from trnlab.gate.baselines import same_inputs
from trnlab.gate.history import ERROR, Draw, Reading, latest_lowest
from trnlab.gate.latency import RECENT, SETTLED, judge_level, typical
from trnlab.gate.pairs import judge_pairs
from trnlab.gate.thresholds import Limits

LABELS = {
    ERROR: "error",
    ESTIMATED_LATENCY: "estimated latency",
    DEVICE_LATENCY: "device latency",
    HOST_LATENCY: "host latency",
}
EPSILON = {"float8_e5m2": 2**-2, "float8": 2**-3, "bfloat16": 2**-7, "float16": 2**-10, "float": 2**-23}
"""The relative spacing of each output type, by a part of its name, coarsest first."""
LAST_BITS = 8
"""Float32 sums taken in another order, as another BLAS does, differ by up to this many units in the last place."""
OTHER_SEED_FACTOR = 2.0
"""The largest error is an extreme value, and moves by itself with the inputs."""
ISOLATED = 0.05
"""Below this ratio of the root-mean-square error to the largest, only a few elements differ."""
UNSETTLED_PCT = {DEVICE_LATENCY: 10.0, HOST_LATENCY: 25.0}
"""The least effect until there are enough runs to know the noise. A wall clock shares its machine."""
MACHINE_FACTOR = 3.0
"""The most that a machine's state is believed to explain. Beyond it, something is wrong that nobody recorded."""
WALL_CLOCK_PCT = 2.5
"""The least effect on a wall clock in turns: two processes with the same code can differ by some of this."""
ACCEPTED_SLACK = 0.1
"""A slowdown is itself a measurement, so the next may exceed the accepted one by this share of it."""


class Trial(NamedTuple):
    """The value to be judged, and what a rule may need to know of it."""

    result: Result
    metric: str
    value: float
    draw: Draw
    limits: Limits


class Judgement(NamedTuple):
    verdict: Verdict
    anchor: Reading
    """The earlier result that stands for the baseline when lines and versions are compared."""


def label(result: Result, metric: str) -> str:
    """The metric's name for people. The torch backend times the framework's formula, never the kernel."""
    name = LABELS.get(metric, metric)
    return f"framework's {name}" if result.times_formula and metric in (DEVICE_LATENCY, HOST_LATENCY) else name


def program(result: Result) -> str:
    """What a case is timed in turns with, for people."""
    return f"the baseline's {'formula' if result.times_formula else 'NEFF'}"


def is_beside_device(result: Result, metric: str) -> bool:
    """Whether the metric is host time that adds the runtime's own work to a device time."""
    return metric == HOST_LATENCY and bool(result.samples.get(DEVICE_LATENCY))


def least_pct(trial: Trial) -> float:
    limits = trial.limits
    return max(limits.latency_pct, limits.host_pct * is_beside_device(trial.result, trial.metric))


def least_paired_pct(trial: Trial) -> float:
    return max(least_pct(trial), WALL_CLOCK_PCT * (trial.metric == HOST_LATENCY))


def judge_estimate(trial: Trial, readings: Sequence[Reading]) -> Judgement:
    """Estimates have no noise, so the level is the lowest since the last acceptance: small steps add up."""
    pool, _ = _same_draw(trial, readings)
    anchor = latest_lowest(pool)
    change = round(100 * (trial.value / anchor.value - 1), 9)
    limit = trial.limits.estimate_pct
    outcome = _outcome(worse=change > limit, better=change < -limit)
    message = f"estimated latency {change:+.1f}% ({_us(anchor.value)} -> {_us(trial.value)} µs)"
    if outcome == "regressed" and trial.value <= pool[-1].value * (1 + limit / 100):
        message += " in small steps"
    verdict = _verdict(trial, outcome, anchor.value, [anchor], message, noise_pct=0.0, detectable_pct=limit)
    return Judgement(verdict, anchor)


def judge_error(trial: Trial, readings: Sequence[Reading]) -> Judgement:
    """The level is the lowest error on these inputs or, on new inputs, the highest of the other seeds' levels."""
    pool, same_seed = _same_draw(trial, readings)
    lowest = {reading.draw: reading for reading in sorted(pool, key=lambda reading: -reading.value)}
    anchor = max(lowest.values(), key=lambda reading: reading.value)
    factor = trial.limits.error_factor * (1 if same_seed else OTHER_SEED_FACTOR)
    floor = _rounding_floor(trial.result, same_seed)
    limit = math.inf if math.isinf(factor) else max(factor * anchor.value, floor)
    outcome = _outcome(worse=trial.value > limit, better=anchor.value > max(factor * trial.value, floor))
    message = f"error {anchor.value:.3g} -> {trial.value:.3g}"
    if outcome == "regressed":
        growth = f"{trial.value / anchor.value:,.1f} times its baseline" if anchor.value else "no longer exact"
        message = f"{ERROR} grew from {anchor.value:.3g} to {trial.value:.3g} ({growth}), though inside tolerance"
    detectable = 100 * (limit / anchor.value - 1) if anchor.value else None
    return Judgement(_verdict(trial, outcome, anchor.value, [anchor], message, detectable_pct=detectable), anchor)


def _rounding_floor(result: Result, same_seed: bool) -> float:
    """The error that another machine's last bits can cause, even where this one was exact.

    They can also tip a few elements over to the next value of a narrower output type, as other inputs can.
    """
    metrics, dtypes = result.metrics, result.details.get("output_dtype", "float32")
    spacing = next((epsilon for name, epsilon in EPSILON.items() if name in dtypes), None)
    if spacing is None:
        return 0.0
    isolated = metrics.get("rms_err", math.inf) < ISOLATED * metrics[ERROR]
    tipped = spacing if isolated or not same_seed else 0.0
    return max(LAST_BITS * EPSILON["float"], tipped) * metrics.get("output_scale", 1.0)


def judge_measurement(trial: Trial, readings: Sequence[Reading]) -> Judgement:
    starts = restarts(readings)
    seen = judge_level(
        _rescaled([reading.value for reading in readings], starts),
        trial.value,
        least_pct=least_pct(trial),
        drift_pct=trial.limits.drift_pct,
        unsettled_pct=0.0 if _gap_has_jumped(trial, readings) else UNSETTLED_PCT[trial.metric],
        pinned_from=max(starts, default=0),
    )
    assert seen.baseline is not None
    used = [readings[index] for index in seen.compared_with]
    message = (
        f"{label(trial.result, trial.metric)} {seen.change_pct:+.1f}% ({_us(seen.baseline)} -> {_us(trial.value)} µs)"
        f"{' by slow drift' if seen.drifted else ''}; noise {seen.noise_pct:.1f}% over {len(used)} "
        f"run{'s' if len(used) > 1 else ''}, could see {seen.detectable_pct:+.1f}%"
    )
    outcome = _outcome(worse=seen.regressed, better=seen.improved)
    verdict = _verdict(
        trial, outcome, seen.baseline, used, message, noise_pct=seen.noise_pct, detectable_pct=seen.detectable_pct
    )
    return Judgement(verdict, used[-1])


def _gap_has_jumped(trial: Trial, readings: Sequence[Reading]) -> bool:
    """Whether the time outside the device has grown so much that it takes no history to tell that from noise."""
    if not is_beside_device(trial.result, trial.metric):
        return False
    gap = trial.value - typical(trial.result.samples[DEVICE_LATENCY])
    return all(gap > MACHINE_FACTOR * (each.value - each.point.values.get(DEVICE_LATENCY, 0)) for each in readings)


def judge_turns(trial: Trial, pairs: Pairs, anchor: Reading, level: float) -> Judgement:
    """The case against the anchor's own program. `level` is what the stored runs say that this takes."""
    seen = judge_pairs(pairs.baseline, pairs.candidate, least_paired_pct(trial))
    before = float(np.median(pairs.baseline))
    after, count = before * (1 + seen.change_pct / 100), len(pairs.baseline)
    message = (
        f"{label(trial.result, trial.metric)} {seen.change_pct:+.1f}% ({_us(before)} -> {_us(after)} µs) "
        f"in {count} turns with {program(trial.result)}; could see {seen.detectable_pct:+.1f}%"
    )
    outcome = _outcome(worse=seen.regressed, better=seen.improved)
    figures = {"noise_pct": seen.noise_pct, "detectable_pct": seen.detectable_pct}
    verdict = _verdict(trial._replace(value=after), outcome, before, [anchor], message, **figures)
    verdict.turns = Turns(pairs=count, baseline_shift_pct=100 * (typical(pairs.baseline) / level - 1))
    return Judgement(verdict, anchor)


def is_within(trial: Trial, pairs: Pairs, accepted_ratio: float) -> bool:
    """Whether the pairs show no more than a slowdown that was accepted."""
    allowed = [time * accepted_ratio ** (1 + ACCEPTED_SLACK) for time in pairs.baseline]
    return accepted_ratio > 1 and not judge_pairs(allowed, pairs.candidate, least_paired_pct(trial)).regressed


def _rescaled(values: list[float], starts: Sequence[int]) -> list[float]:
    """The values, with those before an acceptance moved to the accepted level: it restarts, but its noise is known."""
    for start, stop in zip(starts, [*starts[1:], len(values)], strict=False):
        if start:
            before, after = values[max(0, start - RECENT) : start], values[start : min(stop, start + SETTLED)]
            ratio = float(np.median(after) / np.median(before))
            values[:start] = [value * ratio for value in values[:start]]
    return values


def control(trial: Trial, readings: Sequence[Reading]) -> Reading | None:
    """The baseline on whose inputs the case must run before its code can be told apart from its own inputs."""
    pool = since_restart(readings)
    if not (alike := same_inputs(trial.result, pool)):  # shapes too may be drawn at random
        return pool[-1] if pool and pool[-1].draw != trial.draw else None
    lowest = min(reversed(alike), key=lambda reading: (reading.value, reading.draw != trial.draw))
    known = any(reading.draw == trial.draw for reading in alike)
    if trial.metric == ERROR:
        in_doubt = not known and trial.value > trial.limits.error_factor * lowest.value
    else:
        slower = trial.value > lowest.value * (1 + trial.limits.estimate_pct / 100)
        in_doubt = slower or (not known and trial.value != lowest.value)
    return lowest if in_doubt and lowest.draw != trial.draw else None


def _same_draw(trial: Trial, readings: Sequence[Reading]) -> tuple[Sequence[Reading], bool]:
    pool = since_restart(readings)
    same = [reading for reading in pool if reading.draw == trial.draw]
    return same or pool, bool(same)


def _outcome(*, worse: bool, better: bool) -> Outcome:
    return "regressed" if worse else "improved" if better else "unchanged"


def _verdict(
    trial: Trial,
    outcome: Outcome,
    baseline: float,
    used: Sequence[Reading],
    message: str,
    *,
    noise_pct: float | None = None,
    detectable_pct: float | None,
) -> Verdict:
    return Verdict(
        metric=trial.metric,
        outcome=outcome,
        value=trial.value,
        baseline=baseline,
        change_pct=100 * (trial.value / baseline - 1) if baseline else None,
        noise_pct=noise_pct,
        detectable_pct=None if detectable_pct == math.inf else detectable_pct,
        compared_with=[reading.sweep.run_id for reading in used],
        baseline_commit=used[-1].sweep.commit or None,
        summary=message,
    )


def _us(value: float) -> str:
    return f"{value:,.1f}" if value >= 10 else f"{value:.3g}"


RULES: dict[str, Callable[[Trial, Sequence[Reading]], Judgement]] = {
    ERROR: judge_error,
    ESTIMATED_LATENCY: judge_estimate,
    DEVICE_LATENCY: judge_measurement,
    HOST_LATENCY: judge_measurement,
}
