"""Arguments and results that differ from rank to rank."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

MAX_RANKS = 512
"""As many as a Trn2 UltraServer has at LNC 1."""
Call = tuple[Sequence[Any], Mapping[str, Any]]


class ByRank(tuple[Any, ...]):
    """One value for each rank. A kernel that is called with one runs on that many ranks, and returns one."""

    __slots__ = ()

    def __new__(cls, values: Iterable[Any]) -> ByRank:
        if isinstance(values, Mapping | str):
            raise TypeError(f"ByRank takes a list with one value for each rank, not a {type(values).__name__}")
        self = super().__new__(cls, values)
        require_rank_count(len(self))
        return self

    def __repr__(self) -> str:
        return f"ByRank({list(self)!r})"


def require_rank_count(count: int) -> None:
    if not 1 <= count <= MAX_RANKS:
        raise ValueError(f"a launch has 1 to {MAX_RANKS} ranks, not {count:,}")


def count_ranks(args: Sequence[Any], kwargs: Mapping[str, Any]) -> int | None:
    """None if no argument is given by rank."""
    counts = {len(value) for value in (*args, *kwargs.values()) if type(value) is ByRank}
    if len(counts) > 1:
        raise ValueError(f"the ByRank arguments disagree on the number of ranks: {', '.join(map(str, sorted(counts)))}")
    return counts.pop() if counts else None


def split(args: Sequence[Any], kwargs: Mapping[str, Any], ranks: int) -> list[Call]:
    """Each rank's own arguments."""

    def pick(value: Any, rank: int) -> Any:
        return value[rank] if type(value) is ByRank else value

    return [
        (tuple(pick(value, rank) for value in args), {name: pick(value, rank) for name, value in kwargs.items()})
        for rank in range(ranks)
    ]


def paired(args_by_rank: Any, kwargs: Any) -> list[Call]:
    """The arguments of `run_ranks`, checked."""
    if not isinstance(args_by_rank, Sequence):
        raise TypeError(f"args_by_rank is a list with a tuple for each rank, not a {type(args_by_rank).__name__}")
    require_rank_count(ranks := len(args_by_rank))
    keywords = [kwargs or {}] * ranks if kwargs is None or isinstance(kwargs, Mapping) else kwargs
    if not isinstance(keywords, Sequence) or [isinstance(each, Mapping) for each in keywords] != [True] * ranks:
        raise TypeError(f"kwargs is one dict, or a list with a dict for each of the {ranks} ranks")
    for rank, args in enumerate(args_by_rank):
        if not isinstance(args, tuple | list):
            raise TypeError(f"args_by_rank[{rank}] is a tuple of the kernel's arguments, not a {type(args).__name__}")
        if count_ranks(args, keywords[rank]):
            raise TypeError("run_ranks takes each rank's own arguments, but one is ByRank")
    return list(zip(args_by_rank, keywords, strict=True))
