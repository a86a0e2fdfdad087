"""Instruction stream to schedule, estimate and timeline."""
