"""The Tensor Engine: matmuls and transposes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from trnlab.sim.isa import rules
from trnlab.sim.isa.base import instruction, issue
from trnlab.sim.isa.repeats import Arithmetic
from trnlab.sim.isa.rules import PSUM, SBUF, require
from trnlab.sim.isa.values import (
    BY_MATMUL,
    BY_OTHER,
    Taint,
    Values,
    constant,
    load,
    load_as,
    result_array,
    spoiled,
    store,
    store_bits,
    taint_of,
)
from trnlab.sim.state.context import current, report
from trnlab.sim.state.definedness import UNWRITTEN
from trnlab.sim.state.enums import MatmulPerfMode
from trnlab.sim.state.layout import runs
from trnlab.sim.tensor.view import Tensor
from trnlab.trace import dtypes
from trnlab.trace.enums import ON_CHIP, Engine, Space
from trnlab.trace.targets import PARTITIONS, PSUM_ALIGNMENT, PSUM_BANK_BYTES, PSUM_BYTES

_SINGLE = (dtypes.float32, dtypes.tfloat32)
_USUAL = frozenset((dtypes.float32, dtypes.bfloat16, dtypes.float16))
_VECTOR_TRANSPOSE = 32
_DEFINED = Values(None)
Tiling = tuple[tuple[int, ...], tuple[int, ...]]


@instruction(repeats=True)
def nc_matmul(
    dst: Tensor,
    stationary: Tensor,
    moving: Tensor,
    is_stationary_onezero: bool = False,
    is_moving_onezero: bool = False,
    is_transpose: bool = False,
    accumulate: bool | None = None,
    tile_position: Sequence[int] = (),
    tile_size: Sequence[int] = (),
    perf_mode: Any = MatmulPerfMode.none,
) -> Arithmetic:
    """dst = stationary.T @ moving, summed in float32. With `accumulate=None`, an element's first write overwrites."""
    rules.require_space(PSUM, dst=dst)
    rules.require_space(SBUF, stationary=stationary, moving=moving)
    depth = _rows_per_partition(perf_mode, stationary, moving, tile_size)
    rows, columns = stationary.free_size // depth, moving.free_size // depth
    tiling = check_matmul(dst, stationary, moving, rows, columns, tile_position, tile_size)
    if _is_tfloat32(stationary, moving):
        remedy = "use float32, or split it into two bfloat16 parts"
        rules.broken(
            "tfloat32-matmul", "the compiler refuses tfloat32 operands, though the reference lists them", remedy
        )
    if is_transpose and columns == stationary.shape[0]:
        return _tensor_transpose(dst, stationary, moving, bool(accumulate))
    _check_dtypes(dst, stationary, moving, is_transpose)
    reads = {"stationary": stationary, "moving": moving, "dst": None if accumulate is False else dst}
    flops = 2 * stationary.size * columns
    issue(Engine.tensor, {"dst": dst}, reads, flops=flops, mode=tiling)
    _check_bank(dst)
    if depth == 1 and not (is_stationary_onezero or is_moving_onezero or _is_tfloat32(stationary, moving)):
        return _multiply, dst, stationary, moving, accumulate
    hints = is_stationary_onezero, is_moving_onezero
    return _prepare_and_multiply, dst, stationary, moving, accumulate, depth, *hints


def _is_tfloat32(stationary: Tensor, moving: Tensor) -> bool:
    return stationary.dtype is dtypes.tfloat32 or moving.dtype is dtypes.tfloat32


def _prepare_and_multiply(
    dst: Tensor, stationary: Tensor, moving: Tensor, accumulate: bool | None, depth: int, *onezero: bool
) -> None:
    left, right = _factor(stationary, depth), _factor(moving, depth)
    if onezero[0]:
        _check_ones_and_zeros("stationary", stationary, left)
    if onezero[1]:
        _check_ones_and_zeros("moving", moving, right)
    _multiply(dst, left, right, accumulate)


def _multiply(dst: Tensor, stationary: Tensor | Values, moving: Tensor | Values, accumulate: bool | None) -> None:
    left, right = load(stationary), load(moving)
    if (left.taint is not None or right.taint is not None) and current().machine.tracing:
        left, right = _without_masked_races(left, right), _without_masked_races(right, left)
    deposit(dst, left, right, accumulate)


@instruction(repeats=True)
def nc_transpose(dst: Tensor, data: Tensor, engine: Engine = Engine.unknown) -> Arithmetic:
    """Swap the partition axis with the flattened free axes."""
    rules.require_space(ON_CHIP, dst=dst, data=data)
    engine = rules.engine_among(engine, Engine.tensor, Engine.vector)
    if engine is Engine.unknown:
        only_vector_can = data.buffer is Space.psum and max(data.shape[0], data.free_size) <= _VECTOR_TRANSPOSE
        engine = Engine.tensor if dst.buffer is Space.psum and not only_vector_can else Engine.vector
    limit = PARTITIONS if engine is Engine.tensor else _VECTOR_TRANSPOSE
    if max(data.shape[0], data.free_size) > limit:
        report(
            "transpose-size",
            f"nc_transpose of {data.shape[0]} x {data.free_size} runs on the {engine.name} engine here, which takes "
            f"at most {limit} x {limit}",
            f"go from SBUF to PSUM on the Tensor Engine, in blocks of at most {PARTITIONS} x {PARTITIONS}",
        )
    rules.require_extent(data.free_size, data.shape[0], dst=dst)
    if engine is Engine.tensor:
        rules.require_space(PSUM, dst=dst)
        rules.require_space(SBUF, data=data)
        return _tensor_transpose(dst, data, None)
    rules.require_same_dtype(dst=dst, data=data)
    issue(Engine.vector, {"dst": dst}, {"data": data})
    return _move_transposed, dst, data, BY_OTHER


def _move_transposed(dst: Tensor, data: Tensor, by: int) -> None:
    values, taint = load_as(data, dst.dtype)
    store_bits(dst, values.T, None if taint is None else taint.T, None, by)


def _tensor_transpose(dst: Tensor, data: Tensor, identity: Tensor | None, accumulate: bool = False) -> Arithmetic:
    """From trn2 on this moves bits. On trn1 it is a matmul with the identity, which spreads NaN and infinity.

    With any other matrix in the identity's place, or with `accumulate`, it is a matmul on every chip.
    """
    exact = current().target.generation >= 3
    if exact and dst.dtype is not data.dtype:
        problem = f"{current().op} transposes {data.dtype} into {dst.dtype}, but the types must agree"
        report("transpose-widens", problem, "give the PSUM tile the input's type")
    elif dst.dtype is not dtypes.float32:
        rules.require_same_dtype(dst=dst, data=data)
    if dst.dtype in dtypes.FLOAT8 and any(step == 1 for _, step in runs(dst.shape[1:], dst.strides[1:])):
        problem = "the Tensor Engine writes each transposed float8 as 2 bytes"
        rules.broken(
            "float8-transpose-step", problem, "make the PSUM tile twice as long, and write every second element"
        )
    issue(Engine.tensor, {"dst": dst}, {"data": data, "identity": identity, "dst": dst if accumulate else None})
    _check_bank(dst)
    return _transpose, dst, data, identity, accumulate, exact


def _transpose(dst: Tensor, data: Tensor, identity: Tensor | None, accumulate: bool, exact: bool) -> None:
    if identity is not None and (accumulate or not _is_identity(identity)):
        deposit(dst, load(data), load(identity), accumulate)
    elif exact or data.dtype.is_integer:
        _move_transposed(dst, data, BY_MATMUL)
    else:
        store(dst, *matmul(load(data), Values(np.eye(data.shape[0], dtype=np.float32))), by=BY_MATMUL)


def _is_identity(tile: Tensor) -> bool:
    data, taint = load(tile)
    return taint is None and np.array_equal(data, np.eye(len(data), dtype=np.float32))


def _check_ones_and_zeros(name: str, tile: Tensor, values: Values) -> None:
    """The hint makes a difference only to float32."""
    if tile.dtype is dtypes.float32 and values.taint is None:
        others = values.data[(values.data != 0) & (values.data != 1)]
        if others.size:
            problem = f"is_{name}_onezero is set, but {name} holds {others.size:,} other values, such as {others[0]:g}"
            rules.broken("onezero-hint", problem, "drop the hint")


def _check_bank(dst: Tensor) -> None:
    """Before trn3, what the Tensor Engine writes lies in one bank. Every PSUM tile starts on one."""
    access = dst.access
    assert access is not None
    if access.start // PSUM_BANK_BYTES != (access.stop - 1) // PSUM_BANK_BYTES and current().target.generation < 4:
        problem = f"dst covers bytes {access.start:,} to {access.stop:,} of {access.allocation}, in more than one bank"
        rules.broken("psum-bank-crossed", problem, f"stay between multiples of {PSUM_BANK_BYTES:,} bytes")
    if access.start % PSUM_ALIGNMENT:
        problem = f"dst starts at byte {access.start:,} of {access.allocation}"
        rules.broken("psum-alignment", problem, f"start on a multiple of {PSUM_ALIGNMENT} bytes")


def check_matmul(
    dst: Tensor, stationary: Tensor, moving: Tensor, rows: int, columns: int, position: Any, size: Any
) -> Tiling | None:
    """The size rules of a matmul with a (rows, columns) result. Returns its place in the array, if it has one."""
    if stationary.shape[0] != moving.shape[0]:
        rules.mismatch(
            f"stationary {stationary.shape} and moving {moving.shape} differ in partitions", stationary, moving
        )
    tiling = _check_tiling(position, size)
    max_depth, max_rows = tiling[1] if tiling else (PARTITIONS, PARTITIONS)
    max_columns = PSUM_BYTES // dst.dtype.itemsize if current().target.generation >= 4 else PSUM_BANK_BYTES // 4
    rules.require_within(1, max_depth, stationary.shape[0], "the contraction size")
    rules.require_within(1, max_rows, rows, "the free size of stationary")
    rules.require_within(1, max_columns, columns, "the free size of moving", "moving-size")
    if (
        tiling
        and any(tiling[0])
        and any(t.indirection and t.indirection.kind == "columns" for t in (dst, stationary, moving))
    ):
        rules.broken(
            "indirect-operand", f"an .indirect() view does not go with tile_position {tiling[0]}", "leave it at (0, 0)"
        )
    if (
        stationary.ndim > 2
        and rows == stationary.free_size
        and len(runs(stationary.shape[1:], stationary.strides[1:])) > 1
    ):
        problem = f"the free axes of stationary {stationary.shape} do not merge, which is reported not to compile"
        rules.broken("stationary-axes", problem, "copy it into a tile of its own first")
    if (dst.shape[0], dst.free_size) != (rows, columns):
        rules.mismatch(
            f"dst has shape {dst.shape}, but the matmul result is {rows} x {columns}", dst, stationary, moving
        )
    return tiling


def matmul(left: Values, right: Values, out: np.ndarray | None = None) -> Values:
    if left.taint is None and right.taint is None:
        return tuple.__new__(Values, (np.matmul(left.data.T, right.data, out), None))
    down = Values(None, None if left.taint is None else left.taint.max(axis=0)[:, None])
    across = Values(None, None if right.taint is None else right.taint.max(axis=0)[None, :])
    return Values(left.data.T @ right.data, taint_of(down, across))


def _without_masked_races(factor: Values, other: Values) -> Values:
    """`factor`, cleared of racing values in the rows where the other factor is certainly all zero."""
    if factor.taint is None:
        return factor
    counts = other.data != 0 if other.taint is None else (other.data != 0) | (other.taint != 0)
    return Values(factor.data, current().machine.tracing.cleared(factor.taint, ~counts.any(axis=1, keepdims=True)))


def deposit(dst: Tensor, left: Values, right: Values, accumulate: bool | None) -> None:
    """Put a matmul's result into PSUM, adding it to the elements that accumulate."""
    state = dst.memory.matmul_state
    assert dst.access is not None
    writers = state.get(dst.access) if state and (accumulate or accumulate is None) else 0
    if not isinstance(writers, int):
        writers = writers.reshape(len(writers), -1)
        writers = int(writers.flat[0]) if writers.min() == writers.max() else writers
    is_mixed = not isinstance(writers, int)
    if accumulate or is_mixed or writers:
        result = matmul(left, right)
        if (np.any(writers == BY_OTHER) if is_mixed else writers == BY_OTHER) and current().target.generation < 4:
            result = _onto_other_writes(dst, result, writers == BY_OTHER)
        data, taint = _added(dst, result, writers, bool(accumulate))
    else:
        data, taint = matmul(left, right, result_array(dst))
    store(dst, data, taint, None, BY_MATMUL)


def _onto_other_writes(dst: Tensor, result: Values, where: Any) -> Values:
    """A device may add to such an element or overwrite it, which comes to the same only if it holds zero."""
    problem = "it adds to PSUM that another kind of instruction wrote, which is undefined before trn3"
    rule, old = "accumulate-onto-non-matmul", load(dst)
    if (lost := where & (old.data != 0) & (True if old.taint is None else old.taint == 0)).any():
        return spoiled(
            result, lost, rule, problem, "start the sum with accumulate=False, and add those values afterwards"
        )
    rules.broken(rule, problem, "start the sum with accumulate=False, not with memset or a copy", lenient=True)
    return result


def _added(dst: Tensor, result: Values, writers: int | np.ndarray, everywhere: bool) -> tuple[np.ndarray, Taint]:
    old, stale = load(dst), _DEFINED
    if not (writers if isinstance(writers, int) else writers.all()):
        fresh = np.broadcast_to(writers == 0, old.data.shape)
        if everywhere:
            # Also where a placed tile's bank still holds another tile's values.
            stale = Values(
                None, current().machine.origins.blame_unwritten(fresh * np.uint8(UNWRITTEN), dst.memory.allocation)
            )
        else:
            old = old.moved(lambda array: np.where(fresh, 0, array))
    return np.add(result.data, old.data, result_array(dst)), taint_of(result, old, stale)


def _factor(tile: Tensor, depth: int) -> Values:
    values = load(tile)
    if tile.dtype is dtypes.tfloat32 and tile.memory.allocation.dtype is not dtypes.tfloat32:
        values = Values(constant(values.data, dtypes.tfloat32), values.taint)
    return values if depth == 1 else values.moved(lambda array: array.reshape(depth * tile.shape[0], -1))


def _rows_per_partition(perf_mode: Any, stationary: Tensor, moving: Tensor, tile_size: Sequence[int]) -> int:
    """2 in double-row mode, where the first free axis is contracted too."""
    if (
        perf_mode in (MatmulPerfMode.none, "", None)
        or rules.member(MatmulPerfMode, perf_mode, "perf_mode").name == "none"
    ):
        return 1
    rules.require_generation(3, "matmul_perf_mode.double_row")
    if stationary.dtype not in dtypes.FLOAT8 or moving.dtype not in dtypes.FLOAT8:
        problem = f"double_row takes float8, not {stationary.dtype} and {moving.dtype}"
        rules.broken("double-row-dtype", problem, "leave perf_mode out")
    if stationary.shape[1:2] != (2,) or moving.shape[1:2] != (2,):
        rules.mismatch(f"double_row needs a first free axis of 2, not {stationary.shape} and {moving.shape}")
    untiled = not tile_size or tile_size[1] == PARTITIONS
    require(untiled, "double-row-tiling", "double_row excludes column tiling", "drop one of them")
    return 2


def _check_tiling(position: Any, size: Any) -> Tiling | None:
    if not position and not size:
        return None
    if not position or not size:
        report("tiling", "tile_position and tile_size come only together", "pass both")
        return None
    for start, length in zip(position, size, strict=True):
        fits = length in (32, 64, 128) and start in range(0, PARTITIONS, length)
        problem = f"tile_position {tuple(position)} and tile_size {tuple(size)} name no tile of the array"
        require(fits, "tiling", problem, "use sizes of 32, 64 or 128, and multiples as positions")
    if 32 in size:
        rules.require_generation(3, "a tile_size of 32")
    return tuple(position), tuple(size)


def _check_dtypes(dst: Tensor, stationary: Tensor, moving: Tensor, is_transpose: bool) -> None:
    if stationary.dtype is moving.dtype and moving.dtype in _USUAL and dst.dtype is dtypes.float32:
        return
    rules.require_dtype(dtypes.FLOATS, stationary=stationary, moving=moving)
    kinds = {stationary.dtype, moving.dtype}
    if dtypes.float8_e4m3fn in kinds:
        rules.require_generation(4, "a matmul of float8_e4m3fn", "ocp-float8-matmul")
    if len(kinds.intersection(_SINGLE)) == 1 != len(kinds) or kinds == {dtypes.float8_e4m3, dtypes.float8_e4m3fn}:
        problem = f"nc_matmul cannot multiply stationary {stationary.dtype} by moving {moving.dtype}"
        report("matmul-input-types", problem, "convert one input to the other's type")
    if not is_transpose:
        newer = current().target.generation >= 4
        rules.require_dtype((dtypes.float32, dtypes.bfloat16) if newer else (dtypes.float32,), dst=dst)
