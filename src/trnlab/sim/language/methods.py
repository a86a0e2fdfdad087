"""The methods that kernels call on NKI's objects, whose wrong arguments are explained as those of its functions are."""

from __future__ import annotations

from trnlab.sim.isa.ordering import NkiInstruction
from trnlab.sim.isa.slips import guarded
from trnlab.sim.language.grids import NkiGrid
from trnlab.sim.tensor.view import Tensor

PUBLIC = {
    Tensor: (
        *("ap", "broadcast", "expand_dim", "flatten_dims", "get_pattern", "indirect", "is_contiguous", "is_indirect"),
        *("permute", "rearrange", "reinterpret_cast", "reshape", "reshape_dim", "select", "slice", "squeeze_dim"),
        *("vector_select", "view", "__setitem__"),
    ),
    NkiGrid: ("__getitem__",),
    NkiInstruction: ("depends_on", "schedule_after", "schedule_before"),
}


def guard() -> None:
    for owner, names in PUBLIC.items():
        for name in names:
            setattr(owner, name, guarded(getattr(owner, name), f".{name}"))
