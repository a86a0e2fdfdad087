"""Tiles placed with `address=`: they share their core's real SBUF or PSUM, and can overwrite each other."""

from __future__ import annotations

import numpy as np

from trnlab.sim.state.arena import Arena, Tenant
from trnlab.sim.state.context import call_site, current, report
from trnlab.sim.state.definedness import UNWRITTEN
from trnlab.sim.state.memory import Memory
from trnlab.sim.state.shadow import Shadow, as_mask
from trnlab.trace.findings import Finding, describe
from trnlab.trace.record import Access, Allocation

_STAMPS = 0xFFFF
_EVERY_STAMP = {1: 0x1, 2: 0x1_0001, 4: 0x1_0001_0001_0001}


class PlacedMemory(Memory):
    __slots__ = ("_arena", "_stamp", "_tenant")

    def __init__(self, allocation: Allocation, arena: Arena) -> None:
        super().__init__(allocation)
        self._arena, self._data, self.shadow = arena, arena.data, arena.shadow
        self.unrounded = None if current().machine.mode.rounds else arena.unrounded
        self.matmul_state = self.matmul_state and Shadow(arena.data.size)
        self._stamp = arena.admitted % _STAMPS + 1
        self._tenant = arena.tenants[self._stamp] = Tenant(allocation, arena.admitted, _now())
        arena.admitted += 1

    def direct(self, access: Access, to_write: bool) -> None:
        """Never, since each read and write also goes through the stamps."""

    def write(self, access: Access, values: np.ndarray, taint: np.ndarray | None, where: np.ndarray | None) -> None:
        tenant, (dtype, mine) = self._tenant, self._stamp_for(access)
        if not self.written:
            tenant.first_write = _now()
        tenant.last_write, tenant.last_write_site = _now(), current().latest.site
        super().write(access, values, taint, where)
        stamps = mine if where is None else np.where(where, mine, access.take(self._arena.stamps, dtype))
        access.put(self._arena.stamps, dtype, stamps)

    def taint(self, access: Access) -> np.ndarray | None:
        taint = super().taint(access)
        dtype, mine = self._stamp_for(access)
        stamps = access.take(self._arena.stamps, dtype)
        foreign = stamps != mine
        if not foreign.any():
            return taint
        codes = np.zeros(stamps.shape, np.uint8) if taint is None else taint
        while foreign.any():
            found = stamps[np.unravel_index(foreign.argmax(), foreign.shape)]
            alike = stamps == found
            other = next(int(stamp) for stamp in np.array([found]).view(np.uint16) if stamp != self._stamp)
            if code := self._judge(self._arena.tenants.get(other)):
                codes[alike] = code
            foreign &= ~alike
        return current().machine.origins.blame_unwritten(codes, self.allocation) if codes.any() else None

    def undefined_bits(self, access: Access) -> np.ndarray | None:
        if (bits := super().undefined_bits(access)) is None:
            return None
        dtype, mine = self._stamp_for(access)
        foreign = np.ascontiguousarray(access.take(self._arena.stamps, dtype) ^ mine).view(np.uint16)
        return np.asarray(bits | as_mask(foreign, access))

    def _stamp_for(self, access: Access) -> tuple[np.dtype[np.unsignedinteger], np.unsignedinteger]:
        dtype = np.dtype(f"u{2 * access.dtype.itemsize}")
        return dtype, dtype.type(self._stamp * _EVERY_STAMP[access.dtype.itemsize])

    def _judge(self, other: Tenant | None) -> int:
        """The taint code for bytes that were last written through `other`; 0 if reading them is deliberate."""
        if other is None:
            return UNWRITTEN
        if self.written:
            overwritten = other.last_write >= self._tenant.first_write
            return current().machine.origins.code(self._overlap(other)) if overwritten else UNWRITTEN
        # A tile that is only ever read is a second name for the first one's bytes.
        same_bytes = other.allocation.address == self.allocation.address
        if other.last_write <= self._tenant.declared and not same_bytes:
            report(
                "read-through-another-tile",
                f"{self.allocation} was never written; it holds what {other.allocation} left there",
                "write it first, or take a view of the other tile",
            )
        return 0

    def _overlap(self, other: Tenant) -> Finding:
        earlier, later = (tenant.allocation for tenant in sorted((self._tenant, other), key=lambda t: t.order))
        assert other.last_write_site is not None
        return describe(
            "live-tiles-overlap",
            f"{later} at {_extent(later)} overlaps {earlier} at {_extent(earlier)}: line "
            f"{other.last_write_site.line} overwrites values that line {call_site().line} still reads, "
            "and the result reaches an output",
            "give the tiles separate addresses (the offset counts bytes, not elements)",
            later.stack,
            (earlier.site, other.last_write_site, call_site()),
        )


def _now() -> int:
    return len(current().machine.trace.instructions)


def _extent(allocation: Allocation) -> str:
    assert allocation.address is not None
    return f"bytes {allocation.address[1]:,} to {allocation.address[1] + allocation.row_bytes:,}"
