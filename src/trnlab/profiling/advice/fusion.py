"""The rule that joins an instruction with the one that takes its result."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from trnlab.profiling.advice.change import Change
from trnlab.profiling.advice.scene import Scene, Spot, group, line_of
from trnlab.trace.enums import Engine, Space
from trnlab.trace.record import Access, Form, Instruction

_ACTIVATIONS = ("activation", "activation_reduce")
_STREAMS = ("tensor_scalar", "tensor_tensor", "scalar_tensor_tensor", "reciprocal", "tensor_copy", *_ACTIVATIONS)
_TAKERS = (*_STREAMS, "tensor_reduce")
_STREAMED_ROLES = ("data", "data1", "data2", "src")
_SCALES = {("multiply",), ("multiply", "add"), ("multiply", "subtract")}
_SHIFTS = {("add",), ("subtract",)}


class _Pair(NamedTuple):
    first: Instruction
    second: Instruction
    role: str
    """In which the second reads the first one's result."""
    is_only_reader: bool


class _Fused(NamedTuple):
    step: Instruction
    how: str
    at_first: bool = False
    """Whether it stands where the first instruction did."""


class _Chain(NamedTuple):
    tasks: tuple[int, ...]
    step: Instruction
    hows: tuple[str, ...] = ()


def fusable(scene: Scene) -> Iterator[Spot]:
    chains: dict[int, _Chain] = {}
    """By the task in whose place the chain's one instruction stands."""
    fuser = _Fuser()
    for task, step in scene.with_op(*_TAKERS):
        for role, sources in zip(step.form.reads, scene.flow.sources[task], strict=True):
            if (
                role not in _STREAMED_ROLES
                or len(sources) != 1
                or scene.iterations[task] != scene.iterations[sources[0]]
            ):
                continue
            first, second = (chains.get(each) or _Chain((each,), scene.steps[each]) for each in (sources[0], task))
            if len(first.tasks) == 1 and sources[0] in fuser.absorbed:
                continue
            if fused := fuser.fuse(_Pair(first.step, second.step, role, scene.flow.readers[sources[0]] == 1)):
                kept, gone = (sources[0], task) if fused.at_first else (task, sources[0])
                chains.pop(gone, None)
                fuser.absorbed.add(gone)
                chains[kept] = _Chain(first.tasks + second.tasks, fused.step, (*first.hows, *second.hows, fused.how))
                if fused.at_first:
                    break
    for stacks, own in group(chains.items(), lambda item: tuple(scene.steps[t].stack for t in item[1].tasks)).items():
        chain = own[0][1]
        names = [
            f"{scene.steps[task].op} ({line_of(scene.steps[task].stack, stacks[0])})" for task in sorted(chain.tasks)
        ]
        message = f"One {chain.step.op} can do the work of {' and '.join(names)}: {'; '.join(chain.hows)}."
        yield Spot(stacks[0], [task for _, each in own for task in each.tasks], message, partial(_replace, own))


def _replace(chains: Sequence[tuple[int, _Chain]], change: Change) -> None:
    for kept, chain in chains:
        for task in chain.tasks:
            change.rewrite(task, [chain.step] * (task == kept))


class _Fuser:
    def __init__(self) -> None:
        self.absorbed: set[int] = set()
        self._forms: dict[object, Form] = {}

    def fuse(self, pair: _Pair) -> _Fused | None:
        first, second = pair.first, pair.second
        if (
            first.op not in _STREAMS
            or pair.role not in second.form.reads
            or Engine.gpsimd in (first.engine, second.engine)
        ):
            return None
        result, operand = first.writes[0], second.reads[second.form.reads.index(pair.role)]
        if (result.allocation, result.offset, result.shape) != (operand.allocation, operand.offset, operand.shape):
            return None
        accesses = first.writes + first.reads + second.writes + second.reads
        if result.strides != operand.strides or any(a.dynamic or a.dtype.is_integer or a.dtype.lane for a in accesses):
            return None
        ways: tuple[Callable[[_Pair], _Fused | None], ...] = (self._sum,)
        if pair.is_only_reader and len(first.writes) == 1:
            ways = self._skip_copy, self._write_directly, self._stages, self._sum
        fused = next(filter(None, (way(pair) for way in ways)), None)
        return fused if fused and sum(read.allocation.space is Space.psum for read in fused.step.reads) < 2 else None

    def _build(
        self, like: Instruction, writes: dict[str, Access], reads: dict[str, Access], **changes: Any
    ) -> Instruction:
        """Forms are made once, so that a loop's instructions are priced once."""
        arguments = changes.pop("arguments", {})
        key = like.form, *writes, None, *reads, *changes.values(), *arguments.items()
        if key not in self._forms:
            roles: dict[str, Any] = {"writes": tuple(writes), "reads": tuple(reads)}
            self._forms[key] = replace(like.form, **roles, arguments=like.form.arguments | arguments, **changes)
        return replace(like, form=self._forms[key], reads=tuple(reads.values()), writes=tuple(writes.values()))

    def _skip_copy(self, pair: _Pair) -> _Fused | None:
        first, second, role, _ = pair
        if first.op != "tensor_copy":
            return None
        source = first.reads[0]
        how = f"read the tile in {source.allocation.space.name.upper()} directly"
        return _Fused(self._build(second, _writes(second), _reads(second) | {role: source}), how)

    def _write_directly(self, pair: _Pair) -> _Fused | None:
        first, second, _, _ = pair
        if second.op != "tensor_copy":
            return None
        step = self._build(first, {"dst": second.writes[0]}, _reads(first))
        return _Fused(step, "write to the copy's destination directly, which also converts the type", at_first=True)

    def _stages(self, pair: _Pair) -> _Fused | None:
        """A `tensor_scalar` as the first stage of the next instruction."""
        first, second, role, _ = pair
        if first.op != "tensor_scalar":
            return None
        stages, before, after = _operators(first), _reads(first), _reads(second)
        if (
            second.op in _ACTIVATIONS
            and _has_room(second, stages)
            and not any(map(first.form.arguments.get, _REVERSES))
        ):
            names = ("scale", "bias") if stages[0] == "multiply" else ("bias",)
            operands = {
                new: before[old] for old, new in zip(("operand0", "operand1"), names, strict=False) if old in before
            }
            step = self._build(second, _writes(second), after | {"data": before["data"], **operands})
            how = f"pass {' and '.join(f'{name}=' for name in names[: len(stages)])}"
            return _Fused(
                step, how + ", with the sign changed, as by negate=True in a reduction" * ("subtract" in stages)
            )
        if len(stages) == 1 and second.op == "tensor_scalar" and len(_operators(second)) == 1:
            operand1 = {"operand1": after["operand0"]} if "operand0" in after else {}
            arguments = {"op1": second.form.arguments["op0"]}
            step = self._build(first, _writes(second), before | operand1, arguments=arguments, engine=Engine.vector)
            return _Fused(step, "pass the second operator as op1")
        if len(stages) == 1 and second.op == "tensor_tensor":
            other = after["data2" if role == "data1" else "data1"]
            arguments = {"op1": second.form.arguments["op"]}
            changes = {"op": "scalar_tensor_tensor", "engine": Engine.vector, "arguments": arguments}
            step = self._build(first, _writes(second), before | {"operand1": other}, **changes)
            return _Fused(step, "pass the second tile as operand1")
        return None

    def _sum(self, pair: _Pair) -> _Fused | None:
        """A reduction of each row to one number, beside the instruction that makes the row."""
        first, second, _, _ = pair
        if second.op != "tensor_reduce" or second.writes[0].free_size > 1 or len(first.writes) > 1:
            return None
        operator, writes = second.form.arguments["op"], _writes(first) | {"reduce_res": second.writes[0]}
        if second.form.arguments.get("negate") or pair.role != "data" or len(second.reads) > 1:
            return None
        if first.op == "activation" and operator == "add":
            return _Fused(self._build(first, writes, _reads(first)), "pass reduce_op and reduce_res", at_first=True)
        if first.op == "tensor_scalar" and len(_operators(first)) == 1 and operator in ("add", "maximum", "minimum"):
            step = self._build(first, writes, _reads(first), op="tensor_scalar_reduce", engine=Engine.vector)
            return _Fused(step, "pass reduce_op and reduce_res", at_first=True)
        if first.op == "tensor_tensor" and (first.form.arguments["op"], operator) == ("multiply", "add"):
            one, other = first.reads
            if (one.allocation, one.offset, one.strides) == (other.allocation, other.offset, other.strides):
                step = self._build(first, writes, {"data": one}, op="activation", engine=Engine.scalar, mode="square")
                return _Fused(step, "use nl.square, with reduce_op and reduce_res", at_first=True)
        return None


_REVERSES = ("reverse0", "reverse1")


def _reads(step: Instruction) -> dict[str, Access]:
    return dict(zip(step.form.reads, step.reads, strict=True))


def _writes(step: Instruction) -> dict[str, Access]:
    return dict(zip(step.form.writes, step.writes, strict=True))


def _operators(step: Instruction) -> tuple[str, ...]:
    return tuple(filter(None, map(step.form.arguments.get, ("op0", "op1"))))


def _has_room(activation: Instruction, stages: tuple[str, ...]) -> bool:
    """Whether an activation's scale and bias are free for these operators."""
    arguments = activation.form.arguments
    has_scale = "scale" in activation.form.reads or arguments.get("scale") not in (1, None)
    has_bias = "bias" in activation.form.reads or bool(arguments.get("bias"))
    return not has_scale and (stages == ("multiply",) or (not has_bias and stages in _SCALES | _SHIFTS))
