"""Memories, engines and the modes of a DMA. `nki.isa` exports them under its lower-case names."""

from __future__ import annotations

from enum import Enum


class Key(Enum):
    """Members are looked up for every instruction, and `Enum` hashes them in Python."""

    __hash__ = object.__hash__


class Space(Key):
    sbuf = "sbuf"
    psum = "psum"
    private_hbm = "private_hbm"
    shared_hbm = "shared_hbm"
    register = "register"
    """Sequencer registers and the engines' accumulators; a kernel cannot allocate here."""


ON_CHIP = (Space.sbuf, Space.psum)
HBM = (Space.private_hbm, Space.shared_hbm)


class Engine(Key):
    unknown = 0
    tensor = 1
    scalar = 2
    gpsimd = 3
    dma = 4
    vector = 5
    sync = 6


DMA, TENSOR, SCALAR, GPSIMD, PSUM = Engine.dma, Engine.tensor, Engine.scalar, Engine.gpsimd, Space.psum
"""For the code that runs for each instruction, since looking up an enum's member is slow."""


class DgeMode(Key):
    unknown = 0
    swdge = 1
    hwdge = 2
    none = 3


class DmaEngine(Key):
    dma = 1
    gpsimd_dma = 2
