"""From a trace to a schedule, an estimate and a timeline."""

from trnlab.timing.chips import MODEL_VERSION
from trnlab.timing.results import Estimate, LineCost

__all__ = ["MODEL_VERSION", "Estimate", "LineCost"]
