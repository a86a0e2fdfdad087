"""Pure functions from a result and its history to a verdict."""

from trnlab.gate.history import Acceptance, Lineage, Point, Reading, Sweep
from trnlab.gate.judge import Gate
from trnlab.gate.latency import LatencyVerdict, judge_latency
from trnlab.gate.thresholds import Rule, Thresholds

__all__ = [
    "Acceptance",
    "Gate",
    "LatencyVerdict",
    "Lineage",
    "Point",
    "Reading",
    "Rule",
    "Sweep",
    "Thresholds",
    "judge_latency",
]
