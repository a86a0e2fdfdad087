"""The chips, and the sizes that a kernel has to respect on each.

Source: the NKI architecture guides for Trainium, Trainium2 and Trainium3.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

KIB = 1024
PARTITIONS = 128
PSUM_BANKS = 8
PSUM_BANK_BYTES = 2 * KIB
PSUM_BYTES = PSUM_BANKS * PSUM_BANK_BYTES
PSUM_ALIGNMENT = 4
SBUF_RESERVE_BYTES = 16 * KIB
"""What the compiler keeps of each partition. AWS gives no figure; on trn2 kernels are seen to get 208 KiB."""


@dataclass(frozen=True)
class Target:
    name: str
    generation: int
    """The NeuronCore version."""
    sbuf_bytes: int
    """Per partition."""
    hbm_bytes: int
    """The HBM stack that a core can reach."""
    lncs: tuple[int, ...]
    sub_version: int = 0
    """The revision of the silicon."""

    @property
    def usable_sbuf_bytes(self) -> int:
        return self.sbuf_bytes - SBUF_RESERVE_BYTES


TARGETS = {
    "trn1": Target("trn1", 2, 192 * KIB, 16 << 30, (1,)),
    "trn2": Target("trn2", 3, 224 * KIB, 24 << 30, (1, 2)),
    "trn3": Target("trn3", 4, 256 * KIB, 36 << 30, (1, 2), sub_version=1),
}
TargetName = Literal["trn1", "trn2", "trn3", "trn3pre"]
"""What the settings and `--target` take."""
_REVISIONS = TARGETS | {"trn3pre": replace(TARGETS["trn3"], sub_version=0)}
_ALIASES = {"inf2": "trn1", "gen2": "trn1", "gen3": "trn2", "gen4": "trn3"}


def find_target(name: str) -> Target:
    """The chip for any of the names that `NEURON_PLATFORM_TARGET_OVERRIDE` accepts."""
    return _REVISIONS[target_name(name)]


def target_name(name: str) -> str:
    """The lab's own name for it, which keeps the silicon's revision."""
    if (own := _ALIASES.get(name, name)) not in _REVISIONS:
        raise ValueError(f"unknown target {name!r}; choose from {', '.join(_REVISIONS)}")
    return own


def first_with(generation: int) -> Target:
    return next(target for target in TARGETS.values() if target.generation >= generation)
