"""What every instruction does: enter the trace, then compute if the launch asks for values."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from trnlab.sim.isa.forms import arguments_of, keys
from trnlab.sim.isa.indirection import check_indirection
from trnlab.sim.isa.ordering import NkiInstruction, handle_for
from trnlab.sim.isa.repeats import Arithmetic, apart, as_repeat, key_of
from trnlab.sim.isa.rules import require_generation
from trnlab.sim.isa.slips import explain
from trnlab.sim.state.blocks import Flow
from trnlab.sim.state.context import current, report, running, shown
from trnlab.sim.state.layout import runs
from trnlab.sim.state.machine import Core
from trnlab.sim.tensor.allocate import require_name
from trnlab.sim.tensor.places import UNIQUE
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.dtypes import int64
from trnlab.trace.enums import GPSIMD, Engine, Space
from trnlab.trace.record import Access, Allocation, Form, Instruction

_COMPUTE_ENGINES = (Engine.vector, Engine.scalar, Engine.tensor, Engine.gpsimd)
_FREE_AXES = 4
_ACCESS = attrgetter("access")
_NOTHING: Mapping[str, Any] = {}
_INDEX_WORK_ELEMENTS = 1 << 14
"""When arithmetic is skipped, integer instructions up to this size still run: they may feed addresses and loops."""


def instruction(
    since: int = 2, rule: str = "generation", repeats: bool = False, after_name: int = 0
) -> Callable[[Callable[..., Arithmetic | None]], Callable[..., NkiInstruction]]:
    """Make a function an instruction of NeuronCore version `since` and later. It gains NKI's `name=` and handle.

    `rule` is what using it on an earlier chip breaks. The function computes its values, or returns the `Arithmetic`
    that does. With `repeats` it must return that, and its rules must depend only on its operands' layouts: then a call
    like an earlier one does not run it again. By position, `name` comes before the last `after_name` parameters.
    """

    def decorate(function: Callable[..., Arithmetic | None]) -> Callable[..., NkiInstruction]:
        op, name_at = function.__name__, function.__code__.co_argcount - after_name

        def run(core: Core, args: tuple[Any, ...], kwargs: dict[str, Any], key: tuple[Any, ...] | None) -> None:
            reports = core.machine.reports
            if core.target.generation < since:
                require_generation(since, op, rule)
            if "dtype" in kwargs:
                _drop_dtype(function, args, kwargs)
            values = [*args, *kwargs.values()]
            if key and UNIQUE in key:
                key = None
            if key:
                values = apart(values)
                args, kwargs = tuple(values[: len(args)]), dict(zip(kwargs, values[len(args) :], strict=True))
            core.call = function, tuple(kwargs), *keys(values)
            if arithmetic := function(*args, **kwargs):
                if key and core.machine.reports == reports:
                    core.remember(key, as_repeat(core, values, arithmetic))
                if core.issued[2]:
                    arithmetic[0](*arithmetic[1:])

        @functools.wraps(function)
        def call(*args: Any, name: str | None = None, **kwargs: Any) -> NkiInstruction:
            core = running.get() or current()
            core.op = op
            if len(args) > name_at and name is None and isinstance(args[name_at], str | None):
                name, args = args[name_at], args[:name_at] + args[name_at + 1 :]
            try:
                values = args + tuple(kwargs.values()) if kwargs else args
                key = key_of(core, [function, *kwargs], values) if repeats else None
                if (repeat := core.checked.get(key)) is None:  # type: ignore[arg-type]
                    run(core, args, kwargs, key)
                else:
                    first, constants, get_writes, get_reads, compute, get_operands = repeat
                    values += constants
                    writes, reads = get_writes(values), get_reads(values)
                    core.machine.count_step()
                    stack = core.machine.stacks.capture(sys._getframe(1), core.entry)
                    step = Instruction(first.form, core.index, stack, _regions(reads), _regions(writes), first.flops)
                    step.like = first
                    if _record(core, step, writes, reads):
                        compute(*get_operands(values))
            except Exception as raised:
                explain(raised, f"nisa.{op}", function, args, kwargs)
                raise
            if name is not None:
                _name(core, require_name(name))
            return handle_for(core.latest, core.loop)

        call.since = since  # type: ignore[attr-defined]
        return call

    return decorate


def _name(core: Core, name: str) -> None:
    if name and name in core.named and core.loop is None:  # a device loop's body is compiled once
        problem = f"the instruction of line {core.named[name].site.line} is also named {shown(name)}"
        report("duplicate-name", f"{problem}, which is reported not to compile inside a model", "number the names")
    core.name_latest(name)


def _drop_dtype(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """AWS's samples and library still pass Beta 2's `dtype=` beside a destination."""
    try:
        inspect.signature(function).bind(*args, **{key: value for key, value in kwargs.items() if key != "dtype"})
    except TypeError:
        return
    problem = f"{function.__name__} has had no dtype= since NKI 0.3; dst's type is used, whatever it says"
    report("dtype-keyword", problem, f"drop dtype={shown(kwargs.pop('dtype'))}")


def begin(op: str) -> None:
    """Start a step of the trace that is not a call of `nki.isa`, and so has no arguments of its own."""
    core = current()
    core.op, core.call = op, ()


def issue(
    engine: Engine,
    writes: Mapping[str, Any],
    reads: Mapping[str, Any] = _NOTHING,
    *,
    skip: bool = False,
    unaligned: Sequence[Tensor] = (),
    flops: int = 0,
    mode: Any = None,
    trigger: Engine = Engine.unknown,
    alternative: Engine | None = None,
) -> bool:
    """Add the current instruction to the trace, and say whether its values are to be computed.

    Operands are given by role, and those that are not tensors are passed over. A destination that keeps some of its
    old values belongs among `reads` too. `skip` drops run-time indices that are out of bounds. Operands in `unaligned`
    may start on any partition. The other keywords are fields of `Instruction` and `Form`.
    """
    core = current()
    machine = core.machine
    machine.count_step()
    tiles: list[Tensor] = []
    roles: list[str] = []
    accesses: list[Access] = []
    has_index = False
    for operands in (writes, reads):
        written = len(tiles)
        for role, tile in operands.items():
            if isinstance(tile, Tensor):
                tiles.append(tile)
                roles.append(role)
                accesses.append(_bind(core, tile, engine, skip, unaligned))
                has_index = has_index or tile.indirection is not None
    is_empty = False  # a count in a register may be 0
    for position, tile in enumerate(tiles) if has_index else ():
        if tile.indirection:
            is_empty |= not tile.size
            check_indirection(engine, roles[position], position < written, dict(zip(roles, tiles, strict=False)), tile)
            roles.append("index")
            accesses.append(tile.indirection.indices.bind())
            _check_scope(accesses[-1].allocation)
    key = core.op, core.call, engine, mode, trigger, alternative, written, *roles
    form = machine.forms.get(key)
    if form is None:
        by_role = tuple(roles[:written]), tuple(roles[written:])
        form = machine.forms[key] = Form(core.op, engine, *by_role, arguments_of(core.call), mode, trigger, alternative)
    stack = machine.stacks.capture(sys._getframe(2), core.entry)  # the caller is the simulator's
    step = Instruction(form, core.index, stack, tuple(accesses[written:]), tuple(accesses[:written]), flops)
    computes = _record(core, step, tiles[:written], tiles[written:], is_empty)
    core.issued = tiles, written, computes
    return computes


def _regions(tiles: Sequence[Any]) -> tuple[Access, ...]:
    count = len(tiles)  # the usual counts are spelled out, which takes a third of the time
    if count == 1:
        return (tiles[0].access,)
    return (tiles[0].access, tiles[1].access) if count == 2 else tuple(map(_ACCESS, tiles))


def _record(
    core: Core, step: Instruction, writes: Sequence[Tensor], reads: Sequence[Tensor], is_empty: bool = False
) -> bool:
    machine, core.latest = core.machine, step
    if core.block is not None:
        core.block.note(step, (*writes, *reads))
        if core.is_skipping:
            if core.block.enclosing(Flow.loop, Flow.branch) and not machine.is_probing:
                machine.skipped_stores += (tile for tile in writes if not tile.memory.allocation.on_chip)
            return False
    if is_empty:
        return False
    machine.trace.instructions.append(step)
    if core.in_order is not None:
        step.after, core.in_order = tuple(core.in_order), [step]
    if machine.arithmetic or all(map(_is_index_work, (*writes, *reads))):
        return True
    for tile in writes:
        tile.memory.skipped = True
    return False


def _is_index_work(tile: Tensor) -> bool:
    return tile.dtype.is_integer and tile.size <= _INDEX_WORK_ELEMENTS and not tile.memory.skipped


def _bind(core: Core, tile: Tensor, engine: Engine, skip: bool, unaligned: Sequence[Tensor]) -> Access:
    access = tile.access
    if access is None or tile.indirection is not None:
        access = tile.bind(skip, 32 if engine is Engine.tensor else 16)
    allocation = access.allocation
    if allocation.loop is not None:
        _check_scope(allocation)
    if engine is GPSIMD and allocation.space is Space.psum:
        report(
            "gpsimd-psum",
            f"{core.op} runs on the GpSimd Engine here, which cannot reach {allocation} in PSUM",
            "copy it to SBUF first",
        )
    if tile.dtype is int64 and engine in _COMPUTE_ENGINES:
        report("int64-arithmetic", f"{core.op} cannot use int64", "use int32; only DMAs and scalars take int64")
    if len(access.shape) > 1 + _FREE_AXES and engine in _COMPUTE_ENGINES:
        _check_axes(core, tile)
    unusual = access.partition or access.partitions != access.shape[0]
    if unusual and allocation.on_chip and engine in _COMPUTE_ENGINES and tile not in unaligned:
        _check_partitions(core, access)
    return access


def _check_scope(allocation: Allocation) -> None:
    if allocation.loop is not None and allocation.loop.finished:
        report(
            "tile-escapes-loop",
            f"{allocation} was made inside the device loop of line {allocation.loop.site.line}, and is used outside "
            "that iteration",
            "make it before the loop",
        )


def _check_axes(core: Core, tile: Tensor) -> None:
    if (count := len(runs(tile.shape[1:], tile.strides[1:]))) > _FREE_AXES:
        problem = f"{core.op} has an operand of shape {tile.shape}, with {count} free axes that do not merge"
        report("free-axes", f"{problem}; an engine takes {_FREE_AXES}", "loop over one of them")


def start_step(partitions: int) -> int:
    """An engine's operand of this many partitions starts on a multiple of this."""
    return 128 if partitions > 64 else 64 if partitions > 32 else 32


def _check_partitions(core: Core, access: Access) -> None:
    count = access.shape[0]
    multiple = start_step(count)
    if access.partitions != count:
        report(
            "partitions-not-adjacent",
            f"{core.op} steps over, or repeats, partitions of {access.allocation}",
            "use adjacent partitions; only a DMA can do otherwise",
        )
    elif access.partition % multiple:
        report(
            "partition-start",
            f"{core.op} uses {count} partitions of {access.allocation} from partition {access.partition}; an engine "
            f"can start that many only at {', '.join(map(str, range(0, 128, multiple)))}",
            "move the rows with a DMA first",
        )
