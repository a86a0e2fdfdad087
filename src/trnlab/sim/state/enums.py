"""NKI's enumerations that a trace has no need of. `nki.isa` exports them under its lower-case names."""

from __future__ import annotations

from enum import IntEnum

from trnlab.trace.enums import HBM, Key, Space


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


class ReduceCmd(Key):
    idle = 0
    reset = 1
    reduce = 2
    reset_reduce = 3
    load_reduce = 4


class OobMode(Key):
    error = 0
    skip = 1


class MatmulPerfMode(Key):
    none = "none"
    double_row = "double_row"


class NcVersion(IntEnum):
    gen2 = 2
    gen3 = 3
    gen4 = 4
