"""The launch grid and the chip's sizes."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from trnlab.sim.isa.reduction import BN_STATS_FMAX
from trnlab.sim.state.context import current, fail, running
from trnlab.sim.state.enums import NcVersion
from trnlab.sim.state.environment import target_from_environment
from trnlab.trace import targets


def program_id(axis: int = 0) -> int:
    """The index of this core."""
    if operator.index(axis) != 0:
        fail("grid-axis", f"the launch grid has no axis {axis}", "use axis 0, which counts the cores")
    core = current()
    core.machine.asked_for_core = True
    return core.index


def num_programs(axes: Any = 0) -> int:
    """The number of cores."""
    along_first = axes is None or 0 in [*map(operator.index, np.ravel(axes))]
    return current().machine.trace.lnc if along_first else 1


def program_ndim() -> int:
    """1 if the launch gave an LNC, else 0."""
    return int(current().machine.has_grid)


def _target() -> targets.Target:
    """Kernel modules also ask at import, outside any launch."""
    core = running.get()
    return core.target if core else targets.find_target(target_from_environment())


def get_nc_version() -> NcVersion:
    """The target's NeuronCore version."""
    return NcVersion(_target().generation)


def get_nc_sub_version() -> int:
    """The revision of the target's silicon: 0 for `trn3pre`, and 1 for `trn3`."""
    return _target().sub_version


class TileSize:
    """`nl.tile_size`. Sizes are for one partition unless their name says otherwise."""

    pmax = gemm_stationary_fmax = targets.PARTITIONS
    psum_fmax = psum_bank_fmax = gemm_moving_fmax = targets.PSUM_BANK_BYTES // 4
    psum_bank_fmax_bytes = targets.PSUM_BANK_BYTES
    psum_num_banks = targets.PSUM_BANKS
    bn_stats_fmax = BN_STATS_FMAX
    psum_min_align = targets.PSUM_ALIGNMENT
    sbuf_min_align = 1

    @property
    def sbuf_size_bytes(self) -> int:
        return _target().sbuf_bytes * targets.PARTITIONS

    @property
    def sbuf_fmax_bytes(self) -> int:
        return _target().usable_sbuf_bytes

    total_available_sbuf_size = sbuf_fmax_bytes

    @property
    def sbuf_fmax(self) -> int:
        return self.sbuf_fmax_bytes // 4
