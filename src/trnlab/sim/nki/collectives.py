"""`nki.collectives`. It imports, so that modules which mention it load; calling a collective is refused."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, NoReturn

from trnlab.sim.state.context import fail
from trnlab.sim.state.objects import NKIObject


class rg_partition_op(Enum):
    div = "div"
    mod = "mod"
    bitwise_and = "and"


class ReplicaGroup(NKIObject):
    def __init__(self, value: Sequence[Sequence[int]]) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ReplicaGroup) and self.value == other.value

    @staticmethod
    def from_partition_op(world_size: int, op: rg_partition_op, operand: int) -> ReplicaGroup:
        """Ranks for which `op(rank, operand)` is the same form one list."""
        apply = {"div": operator.floordiv, "mod": operator.mod, "and": operator.and_}[op.value]
        lists = defaultdict(list)
        for rank in range(world_size):
            lists[apply(rank, operand)].append(rank)
        return ReplicaGroup(list(lists.values()))


def _refusal(name: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        problem = f"nki.collectives.{name} needs several ranks, and the simulator runs one"
        fail("collective", problem, "simulate the parts between collectives as separate kernels")

    refuse.__name__ = name
    return refuse


all_reduce = _refusal("all_reduce")
all_gather = _refusal("all_gather")
all_gather_v = _refusal("all_gather_v")
all_gather_v_prepare = _refusal("all_gather_v_prepare")
all_gather_v_trigger = _refusal("all_gather_v_trigger")
reduce_scatter = _refusal("reduce_scatter")
all_to_all = _refusal("all_to_all")
all_to_all_v = _refusal("all_to_all_v")
all_to_all_v_prepare = _refusal("all_to_all_v_prepare")
all_to_all_v_trigger = _refusal("all_to_all_v_trigger")
collective_permute = _refusal("collective_permute")
collective_permute_implicit = _refusal("collective_permute_implicit")
collective_permute_implicit_reduce = _refusal("collective_permute_implicit_reduce")
collective_permute_implicit_current_processing_rank_id = _refusal(
    "collective_permute_implicit_current_processing_rank_id"
)
rank_id = _refusal("rank_id")
