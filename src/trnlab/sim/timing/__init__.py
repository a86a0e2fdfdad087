"""Instruction stream to schedule, estimate and timeline."""

MODEL_VERSION = "1"
