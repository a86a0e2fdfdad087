"""Memories, engines and the modes of a DMA. `nki.isa` exports them under its lower-case names."""

from __future__ import annotations

from enum import Enum


class Space(Enum):
    sbuf = "sbuf"
    psum = "psum"
    private_hbm = "private_hbm"
    shared_hbm = "shared_hbm"
    register = "register"
    """Sequencer registers and the engines' accumulators; a kernel cannot allocate here."""


ON_CHIP = (Space.sbuf, Space.psum)
HBM = (Space.private_hbm, Space.shared_hbm)


class Engine(Enum):
    unknown = 0
    tensor = 1
    scalar = 2
    gpsimd = 3
    dma = 4
    vector = 5
    sync = 6


class DgeMode(Enum):
    unknown = 0
    swdge = 1
    hwdge = 2
    none = 3


class DmaEngine(Enum):
    dma = 1
    gpsimd_dma = 2
