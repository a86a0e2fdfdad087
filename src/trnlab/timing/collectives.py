"""How long a collective takes once every rank has reached it: a latency, then its bytes over the links.

Ranks on one chip exchange directly, each pair at one rate. Between chips, a chip's ranks share its NeuronLinks, and
what they all need crosses only once.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from trnlab.timing.costs import Chip
from trnlab.trace.collectives import PREPARE, TRIGGER, ranks_per_chip
from trnlab.trace.launch import Trace
from trnlab.trace.record import Instruction

_PEERS = 3
"""With how many ranks of its chip a rank exchanges at full rate."""
_LINKS = 4
"""A chip's neighbours in the torus."""
_MEASURED_RANKS, _MEASURED_SBUF_BYTES = 8, 64 << 10


def price_collective(step: Instruction, trace: Trace, chip: Chip) -> float:
    ranks, op = step.form.arguments["ranks"], step.op.removesuffix(TRIGGER)
    if len(ranks) < 2:
        return chip.dma_latency_us
    on_chip = ranks_per_chip(trace.target, trace.lnc)
    # Where the cores run a collective each, both use the rank's links.
    nbytes = payload_bytes(step) * (1 if runs_once(step) else trace.lnc)
    if op.startswith("collective_permute"):
        return chip.permute_us + nbytes / chip.peer_bytes_per_us
    per_doubling = chip.collective_hop_us + chip.sbuf_collective_hop_us * _is_in_sbuf(step)
    latency = chip.collective_us + per_doubling * math.log2(len(ranks))
    if op == "all_reduce":  # a reduce-scatter, then an all-gather
        return latency + 2 * _pass_us(nbytes, ranks, on_chip, chip, is_personal=False)
    if op.endswith(PREPARE):
        return chip.one_pass_share * latency
    counts_us = chip.one_pass_share * latency * step.op.endswith("_v")  # which a prepare takes off its trigger
    moving_us = _pass_us(nbytes, ranks, on_chip, chip, is_personal=op.startswith("all_to_all"))
    return counts_us + chip.one_pass_share * latency + moving_us


def payload_bytes(step: Instruction) -> int:
    """The larger of its two sides. The counts of a `_v` form are data, so its buffers count as full."""
    sides: Counter[str] = Counter()
    for role, access in step.operands.items():
        if role.startswith(("srcs", "dsts")):
            sides[role.partition("[")[0]] += access.nbytes
    return max(sides.values(), default=0)


def _pass_us(nbytes: int, ranks: tuple[int, ...], on_chip: int, chip: Chip, is_personal: bool) -> float:
    """`is_personal` says that each rank of a chip needs other data, so that nothing crosses a link for several."""
    chips = len({rank // on_chip for rank in ranks})
    local = math.ceil(len(ranks) / chips)
    within_us = (local - 1) / local * nbytes / (chip.peer_bytes_per_us * min(max(local - 1, 1), _PEERS))
    if chips == 1:
        return within_us
    rate = chip.link_bytes_per_us * chip.link_efficiency * min(chips - 1, _LINKS) / _LINKS / on_chip
    crossing = (chips - 1) / chips * nbytes
    return within_us / chips + crossing / rate if is_personal else within_us + crossing / local / rate


def runs_once(step: Instruction) -> bool:
    """At LNC 2: whether it is one operation on the rank's shared buffers, and not one for each core."""
    return step.partner is not None and not _is_in_sbuf(step)


def _is_in_sbuf(step: Instruction) -> bool:
    return any(access.allocation.on_chip for role, access in step.operands.items() if role.startswith("dsts"))


def collective_caveats(steps: Sequence[Instruction], trace: Trace) -> list[str]:
    """`steps` has one of each kind of the launch's collectives."""
    if not steps:
        return []
    caveats = [
        "collectives are priced as if all ranks reached them together; on a device, a launch's first has taken over "
        "100 µs longer"
    ]
    if unbacked := dict.fromkeys(_describe(step, trace) for step in steps if not _is_measured(step, trace)):
        caveats.append(f"no published measurement backs the price of {', '.join(unbacked)}")
    return caveats


def _is_measured(step: Instruction, trace: Trace) -> bool:
    ranks, is_small = step.form.arguments["ranks"], payload_bytes(step) <= _MEASURED_SBUF_BYTES
    if (trace.target.name, trace.lnc) == ("trn3", 1):
        return len(ranks) == 2 and step.op in ("collective_permute", "collective_permute_implicit")
    on_chip = ranks_per_chip(trace.target, trace.lnc)
    is_adjacent = len(ranks) > 1 and len({rank // on_chip for rank in ranks}) == math.ceil(len(ranks) / on_chip)
    if (trace.target.name, trace.lnc) != ("trn2", 2) or len(ranks) > _MEASURED_RANKS or not is_adjacent:
        return False
    return (step.op == "all_reduce" and (is_small or runs_once(step))) or (step.op == "collective_permute" and is_small)


def _describe(step: Instruction, trace: Trace) -> str:
    where = " in SBUF" * _is_in_sbuf(step)
    return f"{step.op}{where} among {len(step.form.arguments['ranks'])} ranks at LNC {trace.lnc}"
