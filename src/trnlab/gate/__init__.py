"""Pure functions from a result and its history to a verdict."""

from trnlab.gate.headline import Headline
from trnlab.gate.history import Acceptance, Point, Reading, Sweep
from trnlab.gate.judge import Gate, Rerun
from trnlab.gate.latency import LatencyVerdict, judge_latency
from trnlab.gate.lineage import Code, Lineage
from trnlab.gate.renames import Catalogue
from trnlab.gate.thresholds import Rule, Thresholds

__all__ = [
    "Acceptance",
    "Catalogue",
    "Code",
    "Gate",
    "Headline",
    "LatencyVerdict",
    "Lineage",
    "Point",
    "Reading",
    "Rerun",
    "Rule",
    "Sweep",
    "Thresholds",
    "judge_latency",
]
