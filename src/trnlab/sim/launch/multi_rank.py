"""`nki.multi_rank_simulate`, AWS's way to launch a kernel on several ranks."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

from trnlab.sim.launch.by_rank import ByRank, Call, require_rank_count
from trnlab.sim.launch.host import is_array
from trnlab.sim.launch.kernel import as_kernel
from trnlab.sim.launch.nested import label, leaves, walk


def multi_rank_simulate(
    kernel: Callable[..., Any], *, world_size: int, per_rank_inputs: Mapping[int, Call] | Sequence[Call]
) -> list[Any]:
    """Each rank's result. The ranks run one compiled program, so only the contents of their arrays may differ."""
    if not isinstance(world_size, Integral):
        raise TypeError(f"world_size is the number of ranks, not {world_size!r}")
    jitted = copy.copy(as_kernel(kernel))
    jitted.ranks = int(world_size)
    require_rank_count(jitted.ranks)
    signature = inspect.signature(jitted.func)
    first, *_ = calls = [_bound(signature, *each) for each in enumerate(_in_order(per_rank_inputs, world_size))]
    for rank, call in enumerate(calls):
        _require_one_program(rank, call.arguments, first.arguments)

    def by_rank(values: Sequence[Any]) -> Any:
        return ByRank(values) if any(map(is_array, leaves(values[0]))) else values[0]

    args = [by_rank(values) for values in zip(*(call.args for call in calls), strict=True)]
    return list(jitted(*args, **{name: by_rank([call.kwargs[name] for call in calls]) for name in first.kwargs}))


def _in_order(inputs: Mapping[int, Call] | Sequence[Call], world_size: int) -> list[Call]:
    if isinstance(inputs, Mapping):
        if set(inputs) != set(range(world_size)):
            raise ValueError(f"per_rank_inputs needs one key for each rank from 0 to {world_size - 1}")
    elif not isinstance(inputs, Sequence):
        raise TypeError(
            f"per_rank_inputs is a list or a dict of each rank's (args, kwargs), not {type(inputs).__name__}"
        )
    elif len(inputs) != world_size:
        raise ValueError(f"per_rank_inputs has {len(inputs)} entries, but world_size is {world_size}")
    calls = [inputs[rank] for rank in range(world_size)]
    for rank, call in enumerate(calls):
        is_pair = isinstance(call, tuple | list) and len(call) == 2
        if not (is_pair and isinstance(call[0], tuple | list) and isinstance(call[1], Mapping)):
            raise TypeError(f"per_rank_inputs[{rank}] must be a pair (args, kwargs) of a tuple and a dict")
    return calls


def _bound(signature: inspect.Signature, rank: int, call: Call) -> inspect.BoundArguments:
    try:
        return signature.bind(*call[0], **call[1])
    except TypeError as error:
        raise TypeError(f"per_rank_inputs[{rank}] does not fit the kernel: {error}") from None


def _require_one_program(rank: int, arguments: Mapping[str, Any], first: Mapping[str, Any]) -> None:
    own, theirs = _forms(arguments), _forms(first)
    for name in own | theirs:
        if name not in own or name not in theirs or not (own[name] is theirs[name] or own[name] == theirs[name]):
            raise ValueError(
                f"argument {name} is {own.get(name, 'missing')} on rank {rank} and {theirs.get(name, 'missing')} on "
                "rank 0, but only the contents of arrays may differ; trnlab.sim.run_ranks takes any arguments"
            )


def _forms(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {
        label(name, path): f"{leaf.dtype} {tuple(leaf.shape)}" if is_array(leaf) else leaf
        for name, value in arguments.items()
        for path, leaf in walk(value)
    }
