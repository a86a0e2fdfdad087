"""The rules that a collective's operands obey on each rank by itself."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

from trnlab.sim.isa import rules
from trnlab.sim.isa.base import begin
from trnlab.sim.isa.collectives.groups import own_group
from trnlab.sim.isa.descriptors import check_priority
from trnlab.sim.isa.operators import Operator, alu_operator
from trnlab.sim.state.context import current, fail, shown
from trnlab.sim.state.world import Group
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.enums import HBM, Space

ANY_MEMORY = (*HBM, Space.sbuf)
_TRN2 = 3


def start(op: str, replica_group: Any, priority: int | None) -> Group | None:
    """Begin a collective over a replica group, and return this rank's list."""
    begin(op)
    check_priority(priority)
    if (group := own_group(replica_group)) is None:
        problem = f"rank {current().machine.trace.rank} is in no list of the replica group, so it receives nothing"
        rules.broken("rank-outside-group", problem, "put every rank into one list")
    return group


def by_role(spaces: Sequence[Space], several: bool, **lists: Any) -> list[dict[str, Tensor]]:
    """For each list of tensors, its tensors by their names in the trace, such as `srcs[0]`."""
    op = current().op
    for name, tensors in lists.items():
        if not isinstance(tensors, list | tuple) or not tensors:
            fail("collective-operands", f"{op}: {name} is {shown(tensors)}", "pass a list of tensors, such as [src]")
    if len({len(tensors) for tensors in lists.values()}) > 1:
        counts = " and ".join(f"{len(tensors)} {name}" for name, tensors in lists.items())
        fail("collective-operands", f"{op} has {counts}", "give each source one destination")
    sides = [{f"{name}[{index}]": each for index, each in enumerate(tensors)} for name, tensors in lists.items()]
    operands = {role: tensor for side in sides for role, tensor in side.items()}
    _require_spaces(spaces, operands)
    for roles in zip(*sides, strict=True):
        rules.require_same_dtype(**{role: operands[role] for role in roles})
    if len(sides[0]) > 1 and not several:
        fail("collective-operands", f"{op} has {len(sides[0])} sources, but takes one", "make a call for each")
    return sides


def _require_spaces(spaces: Sequence[Space], operands: dict[str, Any]) -> None:
    for role, tensor in operands.items():
        rules.require_space(tuple(Space), **{role: tensor})
        allocation = tensor.memory.allocation
        if allocation.space not in spaces:
            problem = f"{role} is {allocation} in {allocation.space.name}, but must be in HBM"
            rules.broken("collective-space", problem + " or SBUF" * (Space.sbuf in spaces), "copy it there first")
    tiles = {role: tensor for role, tensor in operands.items() if tensor.memory.allocation.on_chip}
    if tiles and len(tiles) < len(operands) and Space.sbuf in spaces:
        in_hbm = next(role for role in operands if role not in tiles)
        problem = f"{next(iter(tiles))} is on chip and {in_hbm} is in HBM"
        rules.broken("collective-space", problem, "put all operands in HBM, or all in SBUF")
    if tiles and Space.sbuf in spaces:
        rules.require_generation(_TRN2, f"{current().op} in SBUF")
        for role, tile in tiles.items():
            problem = f"{role} has shape {tile.shape}, but a tile in a collective has two axes"
            rules.require(tile.ndim == 2, "collective-tile-axes", problem, "reshape it to (partitions, free)")


def require_coalescing(group: Group | None, srcs: dict[str, Tensor]) -> None:
    """For the four collectives that take several tensors, which they do only in HBM."""
    tiles = [tensor for tensor in srcs.values() if tensor.memory.allocation.space is Space.sbuf]
    if tiles and len(srcs) > 1:
        rules.broken(
            "collective-space", f"it has {len(srcs)} sources, which it takes only in HBM", "make a call for each"
        )
    least = max(2, len(group.members)) if group else 2
    if tiles and tiles[0].free_size < least:
        problem = f"its tiles have a free size of {tiles[0].free_size}; below {least}, the kernel may fail to load"
        rules.broken("collective-tile-width", problem, "pad the tile, or go through HBM")


def require_one_kind_of_hbm(**sides: dict[str, Tensor]) -> None:
    """For `all_reduce` and `all_gather`."""
    machine = current().machine
    for name, side in sides.items():
        spaces = {tensor.memory.allocation.space for tensor in side.values() if not tensor.memory.allocation.is_input}
        if spaces >= set(HBM):
            rules.broken("mixed-hbm", f"{name} has tensors in private and in shared HBM", "give them all one buffer=")
        elif name == "srcs" and Space.shared_hbm in spaces and machine.trace.lnc == 1:
            problem = "at LNC 1 its sources must be in private HBM, and they are in shared HBM"
            rules.broken("shared-source", problem, "use buffer=nl.private_hbm", lenient=not machine.shares_hbm)


def reduction(op: Any, srcs: dict[str, Tensor]) -> Operator:
    for role, src in srcs.items():
        if src.dtype.is_integer and src.dtype.itemsize >= 4:
            problem = f"{role} is {src.dtype}, but it reduces in float32, which is exact only up to 2**24"
            rules.broken("integer-reduction", problem, "reduce floats, or gather the integers and add them on chip")
    return alu_operator(op, ["add", "maximum", "minimum"], "op")


def axis_of(collective_dim: int, srcs: dict[str, Tensor], allowed: Sequence[int]) -> int:
    axis = operator.index(collective_dim)
    problem = f"collective_dim is {axis}, but for these operands it is {' or '.join(map(str, allowed))}"
    remedy = "lay the tensors out so that the ranks' pieces follow each other on axis 0"
    if not all(0 <= axis < src.ndim for src in srcs.values()):
        fail("collective-axis", f"{current().op}: {problem}", remedy)
    rules.require(axis in allowed, "collective-axis", problem, remedy)
    return axis


def require_shapes(
    srcs: dict[str, Tensor], dsts: dict[str, Tensor], axis: int = 0, split: int = 1, join: int = 1
) -> None:
    """Each destination is its source with `axis` divided by `split` and multiplied by `join`."""
    op = current().op
    for (src_role, src), (dst_role, dst) in zip(srcs.items(), dsts.items(), strict=True):
        if src.shape[axis] % split:
            problem = f"{op}: axis {axis} of {src_role}, of shape {src.shape}, does not divide among {split} ranks"
            fail("collective-shape", problem, f"pad that axis to a multiple of {split}")
        wanted = (*src.shape[:axis], src.shape[axis] // split * join, *src.shape[axis + 1 :])
        if not _holds(dst, wanted):
            among = f" among {max(split, join)} ranks" if split != join else ""
            problem = f"{op} of {src_role}, of shape {src.shape},{among} gives {wanted}, but {dst_role} is {dst.shape}"
            fail("collective-shape", problem, f"give it the shape {wanted}")


def _holds(dst: Tensor, shape: tuple[int, ...]) -> bool:
    """In HBM the same rows may be grouped in another way, as (ranks, rows, columns) groups (ranks * rows, columns)."""
    if dst.size != math.prod(shape):
        return False
    if dst.memory.allocation.on_chip:
        return dst.shape[0] == shape[0]
    long_axes = [[size for size in each if size > 1] for each in (dst.shape, shape)]
    return min(map(len, long_axes)) < 2 or long_axes[0][-1] == long_axes[1][-1]


def terms(srcs: dict[str, Tensor], dsts: dict[str, Tensor]) -> dict[str, str]:
    """What all members' operands have in common."""
    return {
        "numbers of tensors": str(len(srcs)),
        "shapes": " and ".join(str(src.shape) for src in srcs.values()),
        "types": " and ".join(str(dst.dtype) for dst in dsts.values()),
        "memories": " and ".join("SBUF" if src.memory.allocation.on_chip else "HBM" for src in srcs.values()),
    }
