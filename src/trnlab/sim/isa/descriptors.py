"""What every DMA has: how its descriptors are made, and which of its rows it skips."""

from __future__ import annotations

from typing import Any

import numpy as np

from trnlab.sim.isa import rules
from trnlab.sim.isa.rules import require
from trnlab.sim.state.blocks import Flow
from trnlab.sim.state.context import current, report
from trnlab.sim.state.enums import OobMode
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.enums import DgeMode


def is_gather(tensor: Tensor) -> bool:
    return tensor.indirection is not None and tensor.indirection.kind == "rows"


def skips(oob_mode: Any) -> bool:
    return rules.member(OobMode, oob_mode, "oob_mode") is OobMode.skip


def transferred(src: Tensor) -> np.ndarray | None:
    """Which elements of a source were not skipped, if any were."""
    assert src.access is not None
    kept = src.access.kept
    return None if kept is None else np.repeat(kept, src.free_size)


def check_priority(priority: int | None) -> None:
    if priority is not None:
        rules.require_generation(4, "a DMA priority")
        require(priority in range(4), "dma-priority", f"priority is {priority}", "use 0 to 3")


def descriptor_mode(dge_mode: Any, priority: int | None, *tensors: Tensor) -> DgeMode:
    mode = rules.member(DgeMode, dge_mode, "dge_mode")
    check_priority(priority)
    if mode is DgeMode.hwdge:
        rules.require_generation(3, "dge_mode.hwdge")
    gathers = any(map(is_gather, tensors))
    if (mode is DgeMode.none and any(t.indirection for t in tensors)) or (mode is DgeMode.hwdge and gathers):
        problem = f"{current().op}: dge_mode.{mode.name} cannot make descriptors for these run-time addresses"
        report("dge-mode", problem, "use dge_mode.swdge, or leave the choice to the compiler")
    if mode is DgeMode.none and (block := current().block) and block.enclosing(Flow.loop):
        problem = "dge_mode.none is used inside a device loop, where compilers are reported to refuse static DMAs"
        rules.broken("static-dma-in-loop", problem, "leave dge_mode out, or use swdge or hwdge")
    return DgeMode.swdge if gathers else mode


def require_index_to_skip(oob_mode: Any, *views: Tensor) -> None:
    if skips(oob_mode) and not any(view.indirection for view in views):
        rules.broken("skip-needs-index", "oob_mode.skip needs a run-time index", "leave oob_mode out")
