"""Pure functions from a result and its history to a verdict."""

from trnlab.gate.confirming import TakenTurns, WantedTurns
from trnlab.gate.headline import Headline
from trnlab.gate.history import Acceptance, Point, Reading, Sweep
from trnlab.gate.judge import Gate, Rerun
from trnlab.gate.latency import LatencyVerdict, judge_latency
from trnlab.gate.lineage import Code, Lineage
from trnlab.gate.pairs import PairedVerdict, judge_pairs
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
    "PairedVerdict",
    "Point",
    "Reading",
    "Rerun",
    "Rule",
    "Sweep",
    "TakenTurns",
    "Thresholds",
    "WantedTurns",
    "judge_latency",
    "judge_pairs",
]
