"""The real SBUF or PSUM of a core, which the tiles placed with `address=` share."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from trnlab.sim.state.shadow import Shadow
from trnlab.sim.state.unrounded import Unrounded
from trnlab.trace.record import Allocation
from trnlab.trace.sites import Site
from trnlab.trace.targets import PARTITIONS


@dataclass(slots=True)
class Tenant:
    """A placed tile's history. Times are positions in the instruction trace."""

    allocation: Allocation
    order: int
    declared: int
    first_write: int = 0
    last_write: int = 0
    last_write_site: Site | None = None


class Arena:
    """All of one core's SBUF or PSUM, with the stamp of the tile that last wrote each byte."""

    def __init__(self, row_bytes: int) -> None:
        self.data = np.zeros(PARTITIONS * row_bytes, np.uint8)
        self.shadow = Shadow(self.data.size)
        self.unrounded = Unrounded(self.data.size)
        self.stamps = np.zeros(self.data.size, np.uint16)
        self.tenants: dict[int, Tenant] = {}
        self.admitted = 0
