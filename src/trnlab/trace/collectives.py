"""How collectives appear in a trace, and how ranks lie on chips.

A collective is a DMA whose mode is `COLLECTIVE`. Its argument `ranks` lists its group, and is empty on a rank that
stays out. Source for the sizes: the Neuron manual's pages on the architecture of Trn1, Trn2 and Trn3 instances.
"""

from __future__ import annotations

from trnlab.trace.record import Instruction
from trnlab.trace.targets import Target

COLLECTIVE = "collective"
PREPARE, TRIGGER = "_prepare", "_trigger"
"""How the names of the two halves of a split collective end."""
_CHIPS_PER_INSTANCE = 16


def is_collective(step: Instruction) -> bool:
    return bool(step.form.mode == COLLECTIVE)


def ranks_per_chip(target: Target, lnc: int) -> int:
    return (2 if target.generation == 2 else 8) // lnc


def ranks_per_instance(target: Target, lnc: int) -> int:
    return _CHIPS_PER_INSTANCE * ranks_per_chip(target, lnc)
