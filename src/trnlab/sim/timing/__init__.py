"""Instruction stream to schedule, estimate and timeline."""

from trnlab.sim.timing.chips import MODEL_VERSION

__all__ = ["MODEL_VERSION"]
