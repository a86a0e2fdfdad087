"""NKI's enumerations. `nki.isa` exports them under its lower-case names."""

from __future__ import annotations

from enum import Enum, IntEnum


class Space(Enum):
    sbuf = "sbuf"
    psum = "psum"
    private_hbm = "private_hbm"
    shared_hbm = "shared_hbm"
    register = "register"
    """Sequencer registers and the engines' accumulators; a kernel cannot allocate here."""


ON_CHIP = (Space.sbuf, Space.psum)
HBM = (Space.private_hbm, Space.shared_hbm)


class ArgumentSpace:
    """The `buffer` of a kernel's argument. AWS's kernels test it against both `nl.hbm` and `nl.shared_hbm`."""

    name = value = Space.shared_hbm.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ArgumentSpace) or any(other is space for space in HBM)

    def __hash__(self) -> int:
        return hash(Space.shared_hbm)

    def __repr__(self) -> str:
        return str(Space.shared_hbm)


ARGUMENT = ArgumentSpace()


class Engine(Enum):
    unknown = 0
    tensor = 1
    scalar = 2
    gpsimd = 3
    dma = 4
    vector = 5
    sync = 6


class ReduceCmd(Enum):
    idle = 0
    reset = 1
    reduce = 2
    reset_reduce = 3
    load_reduce = 4


class DgeMode(Enum):
    unknown = 0
    swdge = 1
    hwdge = 2
    none = 3


class OobMode(Enum):
    error = 0
    skip = 1


class MatmulPerfMode(Enum):
    none = "none"
    double_row = "double_row"


class NcVersion(IntEnum):
    gen2 = 2
    gen3 = 3
    gen4 = 4


class DmaEngine(Enum):
    dma = 1
    gpsimd_dma = 2
