"""Profiles as the plain data of `--json`."""

from __future__ import annotations

from dataclasses import asdict, fields
from typing import Any

from trnlab.privacy.secrets import scrub
from trnlab.profiling import Idle, Memory, PathLine, TileGroup, Tip
from trnlab.profiling.series import Part
from trnlab.report.profile.cases import CaseProfile, by_cause

_MEMORY_POINTS = 200


def plain(case: CaseProfile) -> dict[str, Any]:
    result, series = case.result, case.series
    return {
        "case": scrub(result.case),
        "lnc": result.lnc,
        "status": result.status.value,
        "checked": result.checked,
        "message": scrub(case.remark),
        "latency_us": series and series.latency_us,
        "launch_us": series and series.launch_us,
        "model_version": result.model_version,
        "caveats": case.caveats,
        "critical_path": [_line(line) for line in series.critical_path] if series else [],
        "advice": [_tip(tip) for tip in series.advice] if series else [],
        "launches": [_launch(part) for part in series.parts] if series else [],
    }


def _line(line: PathLine) -> dict[str, Any]:
    return asdict(line) | {"text": scrub(line.text)}


def _tip(tip: Tip) -> dict[str, Any]:
    return asdict(tip) | {"also": [site._asdict() for site in tip.also]}


def _with_caller(entry: Idle | TileGroup) -> dict[str, Any]:
    return asdict(entry) | {"caller": entry.caller and entry.caller._asdict()}


def _launch(part: Part) -> dict[str, Any]:
    profile = part.profile
    return {
        **{name: getattr(profile, name) for name in ("kernel", "lnc", "rank", "instructions", "latency_us")},
        "count": part.launches,
        "bottleneck": profile.estimate.bottleneck,
        "waits_on": profile.estimate.waits_on,
        "engines": [
            {
                "core": track.core,
                "engine": track.engine,
                "busy_us": track.busy_us,
                "idle_us": by_cause(track.idle),
                "idle": list(map(_with_caller, track.idle)),
            }
            for track in profile.tracks
        ],
        "memory": [_memory(memory) for memory in profile.memories],
        "untried": profile.untried,
    }


def _memory(memory: Memory) -> dict[str, Any]:
    figures = {each.name: getattr(memory, each.name) for each in fields(memory) if each.repr}
    return figures | {"tiles": list(map(_with_caller, memory.tiles)), "over_time": memory.over_time(_MEMORY_POINTS)}
