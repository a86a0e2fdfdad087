"""Moving and filling tiles on chip."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from trnlab.sim.isa import rules
from trnlab.sim.isa.base import instruction, issue, start_step
from trnlab.sim.isa.ordering import NkiInstruction
from trnlab.sim.isa.repeats import Arithmetic
from trnlab.sim.isa.values import constant, copy, load, load_as, store, store_bits
from trnlab.sim.state.context import current, fail, report
from trnlab.sim.state.definedness import UNWRITTEN
from trnlab.sim.tensor.view import Tensor
from trnlab.trace.dtypes import bfloat16, float16
from trnlab.trace.enums import ON_CHIP, Engine, Space

_QUADRANT = 32
_KEEP = 255
_HALVES = frozenset((bfloat16, float16))


@instruction(repeats=True)
def tensor_copy(dst: Tensor, src: Tensor, engine: Engine = Engine.unknown) -> Arithmetic:
    """dst = src. It keeps the bits if the type stays, except on the Scalar Engine, which always goes by float32."""
    rules.require_tiles(dst=dst, src=src)
    engine = rules.engine_among(engine, Engine.vector, Engine.scalar, Engine.gpsimd)
    alternative = None
    if engine is Engine.scalar:
        rules.require_generation(3, "tensor_copy on the Scalar Engine")
    elif engine is Engine.unknown:
        engine = Engine.vector
        if not src.dtype.is_integer and current().target.generation >= 3:
            alternative = Engine.scalar
    issue(engine, {"dst": dst}, {"src": src}, alternative=alternative)
    converts = src.dtype is not dst.dtype or (engine is Engine.scalar and src.dtype.is_integer)
    return _convert if converts and src.dtype.lane is None else copy, dst, src


def _convert(dst: Tensor, src: Tensor) -> None:
    store(dst, *load(src))


def tensor_copy_dynamic(
    dst: Tensor, src: Tensor, engine: Engine = Engine.unknown, name: str | None = None
) -> NkiInstruction:
    """NKI 0.3's names for a `tensor_copy` with a run-time offset."""
    problem = "tensor_copy_dynamic_src and tensor_copy_dynamic_dst are removed"
    report("dynamic-copy", problem, "use tensor_copy, with .ap() and scalar_offset")
    return tensor_copy(dst, src, engine=engine, name=name)


@instruction(repeats=True)
def memset(dst: Tensor, value: Any, engine: Engine = Engine.unknown) -> Arithmetic:
    """Fill a tile with a constant."""
    rules.require_space(ON_CHIP, dst=dst)
    bits = fill_value(dst, value)
    if dst.dtype in _HALVES and dst.buffer is Space.psum:
        problem = f"filling {dst.dtype} in PSUM is reported not to compile"
        rules.broken("psum-memset", problem, "use a float32 tile; a transpose needs no cleared tile")
    engine = rules.engine_among(engine, Engine.vector, Engine.gpsimd)
    alternative = Engine.gpsimd if engine is Engine.unknown and dst.buffer is Space.sbuf else None
    issue(Engine.gpsimd if engine is Engine.gpsimd else Engine.vector, {"dst": dst}, alternative=alternative)
    return store_bits, dst, bits, None


def fill_value(dst: Tensor, value: Any) -> np.ndarray:
    """A compile-time constant in the destination's type. An integer keeps all of its bits."""
    rules.require_number(value=value)
    op = current().op
    if dst.dtype.lane is not None:
        if value != 0:
            report("packed-fill", f"{op} can fill {dst.dtype} only with 0, not {value}", "fill an integer view")
        return np.zeros((), dst.dtype.storage)
    if dst.dtype.is_integer and isinstance(value, int | np.integer):
        bits = 8 * dst.dtype.itemsize
        if not -(1 << bits - 1) <= value < 1 << bits:
            rules.broken("fill-range", f"{value} does not fit {dst.dtype}, so it wraps", "use a wider type")
        return np.asarray(int(value) & 0xFFFFFFFF).astype(dst.dtype.storage)
    if dst.dtype.is_integer and op == "memset":
        problem = f"memset fills a tile of {dst.dtype} with the float {value}"
        rule = "float-fill" if float(value).is_integer() else "fraction-fill"
        report(rule, problem, "pass an integer", lenient=not value)  # AWS's own library passes 0.0
    return constant(value, dst.dtype)


@instruction()
def nc_stream_shuffle(dst: Tensor, src: Tensor, shuffle_mask: Sequence[int]) -> None:
    """Within each 32 partitions, row i of `dst` takes row `shuffle_mask[i]` of `src`; 255 keeps it as it is."""
    rules.require_space(ON_CHIP, dst=dst, src=src)
    rules.require_extent(src.shape[0], dst.free_size, src=src)
    rules.require_same_dtype(dst=dst, src=src)
    if len(shuffle_mask) != _QUADRANT or any(row != _KEEP and row not in range(_QUADRANT) for row in shuffle_mask):
        fail("shuffle-mask", "shuffle_mask is not 32 entries of 0 to 31 or 255", "correct it")
    computes = issue(Engine.vector, {"dst": dst}, {"src": src, "dst": dst if _KEEP in shuffle_mask else None})
    _check_shuffle_start(*sorted((dst, src), key=len))
    if computes:
        rows = np.arange(dst.shape[0])
        picks = np.asarray(shuffle_mask)[rows % _QUADRANT]
        sources = np.where(picks == _KEEP, 0, rows - rows % _QUADRANT + picks)
        data, taint = load_as(src, dst.dtype).moved(lambda array: array[np.minimum(sources, src.shape[0] - 1)])
        if (beyond := (sources >= src.shape[0])[:, None]).any():
            taint = np.maximum(0 if taint is None else taint, _taint_beyond(src, beyond, data.shape))
        store_bits(dst, data, taint, None if _KEEP not in picks else (picks != _KEEP)[:, None])


def _check_shuffle_start(smaller: Tensor, larger: Tensor) -> None:
    assert smaller.access is not None
    start, step = smaller.access.partition, start_step(larger.shape[0])
    if start % step and not start % start_step(smaller.shape[0]):  # else it breaks the rule of every operand
        problem = (
            f"a tile starts on partition {start}, but beside {len(larger)} partitions it needs a multiple of {step}"
        )
        rules.broken("shuffle-start", problem, "move the smaller tile with tensor_copy first")


def _taint_beyond(src: Tensor, beyond: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Rows past the source's last partition hold whatever is there."""
    codes = np.broadcast_to(beyond, shape) * np.uint8(UNWRITTEN)
    return current().machine.origins.blame_unwritten(codes, src.memory.allocation)
