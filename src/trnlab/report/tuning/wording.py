"""What the console and the page both say of a search."""

from __future__ import annotations

import json
from typing import NamedTuple

from trnlab.cases.result import ESTIMATED_HIGH, ESTIMATED_LOW, HOST_LATENCY
from trnlab.cases.trials import NAMED, TOO_CLOSE, Search, Trial
from trnlab.report.console_findings import shorten
from trnlab.report.summary import microseconds

CLOCK_NOTE = "Estimated latencies come from a timing model. They are not measurements."


class Reason(NamedTuple):
    """Settings that are out for one reason, with the words of the first."""

    trials: list[Trial]
    text: str


def title(search: Search) -> str:
    return f"{search.case} at LNC {search.lnc}"


def extent(search: Search) -> str:
    tried, size = len(search.trials), search.space.size
    out = sum(trial.is_out for trial in search.trials.values())
    how = f"all {size:,} settings tried" if tried == size else f"{tried:,} of {size:,} settings tried, chosen by Optuna"
    return f"{how}, {out:,} out"


def as_code(search: Search, trial: Trial) -> str:
    pairs = (f"{json.dumps(name, ensure_ascii=False)}: {code}" for name, code in search.space.code(trial.point).items())
    return f"kwargs={{{', '.join(pairs)}}}" + "  # with the case's other kwargs" * search.space.has_other_kwargs


def measured_label(trial: Trial) -> str:
    return "host p25" if trial.clock == HOST_LATENCY else "device p25"


def verdict(search: Search, best: Trial) -> list[str]:
    """The winner's time, its gain, and how sure the choice is."""
    low, high = (microseconds(best.metrics[name]) for name in (ESTIMATED_LOW, ESTIMATED_HIGH))
    estimate = f"estimated {microseconds(best.estimate_us or 0)} µs (range {low} to {high})"
    time = f"Measured {microseconds(us)} µs ({measured_label(best)}), {estimate}" if (us := best.measured_us) else ""
    texts = [f"{time or estimate.capitalize()}. It passed the case's accuracy check."]
    texts += filter(None, [_against_present(search, best), best.simulated.details.get("caveats", "")])
    if close := search.too_close():
        names = "; ".join(_difference(search, trial, best) for trial in close[:NAMED])
        names += f"; and {len(close) - NAMED:,} more" * (len(close) > NAMED)
        measured = sum(trial.measured is not None for trial in search.trials.values())
        texts.append(
            f"Runners-up that the estimate cannot tell apart (within {TOO_CLOSE:.0%}) differ in: {names}. "
            f"--device {max(measured, 1) + len(close)} would measure them."
        )
    return texts


def _difference(search: Search, trial: Trial, best: Trial) -> str:
    same = search.space.code(best.point)
    return ", ".join(f"{name}={code}" for name, code in search.space.code(trial.point).items() if code != same[name])


def _against_present(search: Search, best: Trial) -> str:
    present = search.trials.get(search.space.current or ())
    if present is None:
        return "The case's present settings were not among the trials, so they may be faster still."
    if present is best:
        return "These are the settings that the case has now."
    start = f"The case's present settings ({search.name(present)})"
    if present.is_out:
        return f"{start} are out."
    if present.measured_us and best.measured_us:
        return f"{start} measure {present.measured_us / best.measured_us:.2f} times as long."
    return f"{start} are estimated at {(present.estimate_us or 0) / (best.estimate_us or 1):.2f} times as long."


def reason(trial: Trial) -> str:
    where = "on the device: " * (trial.measured is not None)
    return where + shorten(trial.message.partition("\n")[0] or trial.status)


def reasons(search: Search) -> list[Reason]:
    """The commonest first. Settings share one if they break the same rule on the same line, or are wrong alike."""
    groups: dict[object, list[Trial]] = {}
    for trial in (trial for trial in search.trials.values() if trial.is_out):
        error = next((finding for finding in trial.deciding.findings if finding.severity == "error"), None)
        is_wrong = trial.status == "failed" and "output_digest" in trial.deciding.details
        cause = (error.kind, error.rule, error.file, error.line) if error else is_wrong or trial.message
        groups.setdefault((trial.measured is None, cause), []).append(trial)
    return [Reason(trials, reason(trials[0])) for trials in sorted(groups.values(), key=len, reverse=True)]


def why_no_winner(search: Search) -> str:
    if measured := sum(trial.measured is not None for trial in search.trials.values()):
        return f"{title(search)} has no winner: none of its best {measured:,} settings passed on the device"
    more = "; more --trials may find one" * (len(search.trials) < search.space.size)
    return f"{title(search)} has no valid setting among the {len(search.trials):,} that were tried{more}"
