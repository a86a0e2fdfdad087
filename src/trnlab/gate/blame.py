"""Why an estimate moved: two per-line profiles, matched by what the lines say and not by where they stand."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import product
from pathlib import PurePath

from trnlab.cases.result import WAITS_ON, KernelTime
from trnlab.timing import CallCost, LineCost
from trnlab.timing.accounts import merge_lines
from trnlab.trace import Frame

Pair = tuple[LineCost | None, LineCost | None]

MAX_LINES = 3
MIN_SHARE = 0.1
"""A line is named if it moved by at least this share of what the worst line did."""
ENGINE_NAMES = {
    "dma": "DMA",
    "tensor": "Tensor",
    "vector": "Vector",
    "scalar": "Scalar",
    "gpsimd": "GpSimd",
    "collective": "Collective",
}
_VARIABLE = re.compile(r"(?<![\w.])[^\W\d]\w*\b(?!=[^=])")
"""A name that is neither an attribute nor a keyword argument."""


def shape(text: str) -> str:
    """A statement without the names of its variables."""
    return _VARIABLE.sub("_", text)


def _shape(line: LineCost) -> str:
    return shape(line.text)


def _cost(line: LineCost) -> tuple[int, int, int, float]:
    return line.count, line.bytes, line.cores, round(line.busy_us, 6)


_LIKENESSES: tuple[Callable[[LineCost], Hashable], ...] = (
    lambda line: (line.function, line.text, _cost(line)),
    lambda line: (line.function, line.text),
    lambda line: (line.text, _cost(line)),
    lambda line: (_shape(line), _cost(line)),
    lambda line: line.text,
    lambda line: (line.function, _shape(line)),
    _shape,
    _cost,
    lambda line: line.function,
    lambda line: None,
)
"""From the surest sign that two lines with one operation are the same line, to the weakest."""


def explain(before: Sequence[LineCost], after: Sequence[LineCost], *, slower: bool = True) -> list[str]:
    """The lines whose time moved most in the given direction, worst first."""
    sign = 1 if slower else -1
    worst = _moved(match_lines(before, after), sign)[:MAX_LINES]
    return [_describe(old, new) + _describe_calls(_moved_calls(old, new, sign)) for old, new in worst]


def difference(old: LineCost | None, new: LineCost | None) -> str:
    """What a line does otherwise than its counterpart, and through which calls."""
    line = new or old
    assert line is not None
    calls = _moved_calls(old, new, 1 if _busy(new) >= _busy(old) else -1)
    return _what_changed(line, old, new) + _describe_calls(calls)


def times_by_line(
    before: Sequence[LineCost], after: Sequence[LineCost], *, slower: bool, least_us: float
) -> str | None:
    """The same for a device's own profiles. There the compiler chooses a line's operations, so they do not tell it."""
    if not (before and after):
        return None
    old, new = ([replace(line, op="") for line in side] for side in (before, after))
    texts = [
        f"{_place(line) if line.file else 'no line (spills, for one)'} {_busy(then):,.1f} -> {_busy(now):,.1f} µs"
        for then, now in _moved(match_lines(old, new), 1 if slower else -1)[:MAX_LINES]
        if (line := now or then) and abs(_busy(now) - _busy(then)) > least_us
    ]
    return f"measured by line: {', '.join(texts)}" if texts else None


def slowest_stack(before: Sequence[LineCost], after: Sequence[LineCost]) -> tuple[Frame, ...]:
    """The line that `explain` names first as slower, after the calls that lead to it; empty if there is none."""
    for old, new in _moved(match_lines(before, after), 1):
        assert new is not None
        calls = _moved_calls(old, new, 1)
        return tuple(Frame(at.file, at.line, at.function) for at in (calls[0].stack if calls else (new,)))
    return ()


def _moved_calls(old: LineCost | None, new: LineCost | None, sign: int) -> list[CallCost]:
    """The chains of calls to one line whose time moved, worst first."""
    olds, news = (list(line.calls) if line else [] for line in (old, new))
    if old and new and not (olds and news):  # a stored profile without stacks, or a line that changed functions
        return news if len(news) == 1 else []
    sides = [[_as_line(call) for call in calls] for calls in (olds, news)]
    return [line.calls[0] for then, now in _moved(_match(*sides), sign) if (line := now or then)]


def _as_line(call: CallCost) -> LineCost:
    """A chain of calls as one long statement, so that chains are matched as lines are."""
    callers = call.stack[:-1]
    function, text = " ".join(at.function for at in callers), "; ".join(at.text for at in callers)
    costs = call.count, call.busy_us, call.bytes, call.cores
    return LineCost(callers[0].file, callers[0].line, function, text, call.op, call.engine, *costs, calls=(call,))


def _moved(pairs: Iterable[Pair], sign: int) -> list[Pair]:
    moved = [(sign * (_busy(new) - _busy(old)), old, new) for old, new in pairs]
    moved = sorted((entry for entry in moved if entry[0] > 1e-6), key=lambda entry: -entry[0])
    return [(old, new) for change, old, new in moved if change >= MIN_SHARE * moved[0][0]]


def left_a_core_idle(before: Sequence[LineCost], after: Sequence[LineCost]) -> bool:
    """Whether most of the time goes to lines whose work two cores shared, and one now does alone."""
    pairs = match_lines(before, after)
    alone = [new for old, new in pairs if old and new and new.cores < old.cores and 2 * new.count > old.count]
    return 2 * sum(map(_busy, alone)) > sum(map(_busy, after))


def bottleneck_change(before: Mapping[str, str], after: Mapping[str, str]) -> str | None:
    old, new = before.get("bottleneck"), after.get("bottleneck")
    if waits_on := after.get(WAITS_ON):
        return f"now latency-bound on {waits_on}" if old and waits_on != before.get(WAITS_ON) else None
    return f"now {ENGINE_NAMES.get(new.lower(), new)}-bound" if old and new and old != new else None


def by_kernel(before: Mapping[str, KernelTime], after: Mapping[str, KernelTime], *, slower: bool = True) -> str | None:
    """For a case with several launches: the kernels whose time moved most in the given direction."""
    if not before or max(sum(time.launches for time in side.values()) for side in (before, after)) <= 1:
        return None
    absent, sign = KernelTime(launches=0, us=0), 1 if slower else -1
    pairs = {name: (before.get(name, absent), after.get(name, absent)) for name in {**before, **after}}
    growth = {name: sign * (new.us - old.us) for name, (old, new) in pairs.items()}
    texts = []
    for name in sorted(growth, key=growth.__getitem__, reverse=True)[:MAX_LINES]:
        old, new = pairs[name]
        if growth[name] > max(1e-6, MIN_SHARE * max(growth.values())):
            launches = f"{old.launches:g} -> " * (old.launches != new.launches) + f"{new.launches:g}"
            texts.append(f"{name} {new.us - old.us:+,.1f} µs (launches: {launches})")
    return f"by kernel: {', '.join(texts)}" if texts else None


def same_instructions(before: Sequence[LineCost], after: Sequence[LineCost]) -> bool:
    """Whether the same statements issued the same work, wherever they stand and whatever their variables are named."""
    return bool(before) and _work(_by_statement(before)) == _work(_by_statement(after))


def same_slowdown(before: Sequence[LineCost], one: Sequence[LineCost], other: Sequence[LineCost]) -> bool:
    """Whether each line that `other` made slower does the very same in `one`, whatever else differs."""
    slower = _work(new for _, new in _moved(match_lines(before, other), 1) if new)
    return bool(before and slower) and slower <= _work(_by_statement(one))


def _work(lines: Iterable[LineCost]) -> Counter[Hashable]:
    return Counter((line.op, _shape(line), _cost(line)) for line in lines)


def match_lines(before: Sequence[LineCost], after: Sequence[LineCost]) -> list[Pair]:
    """Every line, with its counterpart if it has one."""
    return _match(_by_statement(before), _by_statement(after))


def _match(old: list[LineCost], new: list[LineCost]) -> list[Pair]:
    pairs: list[Pair] = []
    for likeness in _LIKENESSES:
        alike: dict[Hashable, tuple[list[LineCost], list[LineCost]]] = defaultdict(lambda: ([], []))
        for side, lines in enumerate((old, new)):
            for line in lines:
                alike[line.op, likeness(line)][side].append(line)
        found = [pair for olds, news in alike.values() for pair in _pair_up(olds, news)]
        taken = {id(line) for pair in found for line in pair}
        old, new = ([line for line in lines if id(line) not in taken] for lines in (old, new))
        pairs += found
    return [*pairs, *((line, None) for line in old), *((None, line) for line in new)]


def _by_statement(lines: Iterable[LineCost]) -> list[LineCost]:
    """One entry per line and operation, whichever engines ran it, in source order."""
    return sorted(merge_lines(lines, by_engine=False), key=lambda line: (PurePath(line.file).name, line.line))


def _pair_up(olds: list[LineCost], news: list[LineCost]) -> list[tuple[LineCost, LineCost]]:
    """In order if none came or went; else the most similar statements first."""
    if len(olds) == len(news):
        return list(zip(olds, news, strict=True))
    pairs = []
    taken: set[int] = set()
    for old, new in sorted(product(olds, news), key=lambda p: -SequenceMatcher(None, p[0].text, p[1].text).ratio()):
        if not taken & {id(old), id(new)}:
            pairs.append((old, new))
            taken |= {id(old), id(new)}
    return pairs


def _busy(line: LineCost | None) -> float:
    return line.busy_us if line else 0.0


def _describe(old: LineCost | None, new: LineCost | None) -> str:
    line = new or old
    assert line is not None
    change = _busy(new) - _busy(old)
    amount = f"{change:+.0f}" if abs(change) >= 10 else f"{change:+.2g}"
    return f"{_place(line)} {line.op}: {_what_changed(line, old, new)}, {amount} µs"


def _describe_calls(calls: list[CallCost]) -> str:
    if not calls:
        return ""
    chain = ", from ".join(map(_place, reversed(calls[0].stack[:-1])))
    others = len(calls) - 1
    return f", called from {chain}" + (f" (and by {others} other call{'s' * (others > 1)})" if others else "")


def _place(at: LineCost | Frame) -> str:
    return f"{PurePath(at.file).name}:{at.line}"


def _what_changed(line: LineCost, old: LineCost | None, new: LineCost | None) -> str:
    noun = "transfer" if line.op.startswith("dma") else "instruction"
    work = f"{line.count:,} {noun}{'s' if line.count != 1 else ''}"
    if old is None or new is None:
        return f"{'new' if new else 'removed'}, {work}"
    changes = []
    if old.count != new.count:
        changes.append(f"{old.count:,} -> {work}")
    if old.cores != new.cores:
        changes.append(f"on {new.cores} core{'s' if new.cores != 1 else ''} instead of {old.cores}")
    if old.bytes != new.bytes and noun == "transfer":
        changes.append(f"{old.bytes:,} -> {new.bytes:,} bytes")
    return ", ".join(changes) or f"the same {work}, {'slower' if new.busy_us > old.busy_us else 'faster'}"
