"""Which operands of which instructions may have a run-time address."""

from __future__ import annotations

from collections.abc import Mapping

from trnlab.sim.isa.rules import broken, require_generation
from trnlab.sim.state.context import current
from trnlab.sim.tensor.view import Tensor
from trnlab.trace import dtypes
from trnlab.trace.enums import Engine, Space

_QUADRANT = 32
_INDIRECT_INPUTS = {
    **dict.fromkeys(("tensor_copy", "tensor_scalar_cumulative", "exponential"), ("src",)),
    **dict.fromkeys(("tensor_scalar", "tensor_reduce", "tensor_scalar_reduce"), ("data",)),
    **dict.fromkeys(("activation", "activation_reduce", "activate2"), ("data",)),
    "tensor_tensor": ("data1",),
    "tensor_copy_predicated": ("predicate",),
    "nc_matmul": ("stationary", "moving", "data"),  # as a transpose, its stationary operand is `data`
    "nc_matmul_mx": ("stationary", "moving", "stationary_scale", "moving_scale"),
}
"""The instructions that take `.indirect()` views, as `dst` and as these inputs. `dst`'s index lies beside the first."""
_INDIRECT_FACTORS = (dtypes.float16, dtypes.bfloat16, *dtypes.FLOAT8)


def check_indirection(
    engine: Engine, role: str, is_written: bool, operands: Mapping[str, Tensor], tile: Tensor
) -> None:
    """For one operand that has a run-time index, among all those of the instruction that is being issued."""
    assert tile.indirection is not None
    if tile.indirection.kind == "columns":
        require_generation(4, "a view made by .indirect()")
        if problem := _misuse(engine, role, operands, tile):
            broken("indirect-operand", problem, "gather or scatter with tensor_copy first")
        else:
            _check_starts(role, operands, tile)
    elif tile.indirection.kind == "scalar" or (tile.indirection.has_offset and current().op != "dma_compute"):
        _check_offset(engine, role, is_written, tile)


def _check_offset(engine: Engine, role: str, is_written: bool, tile: Tensor) -> None:
    op, in_sbuf = current().op, tile.buffer is Space.sbuf
    remedy = "copy that part into a tile of its own with tensor_copy"
    if op == "dma_compute":
        broken("dma-compute-offset", f"{role} has a run-time offset", "move that part with dma_copy first")
    elif engine is Engine.tensor and in_sbuf:
        broken("matmul-run-time-offset", f"{role} lies at a run-time offset in SBUF", remedy)
    elif op == "tensor_scalar":
        broken(
            "tensor-scalar-run-time-offset",
            f"{role} lies at a run-time offset, which trn1 is reported to refuse",
            remedy,
        )
    elif engine is Engine.dma and in_sbuf and is_written:
        problem = "it writes SBUF at a run-time offset, and such a NEFF is reported not to load"
        broken("dma-to-run-time-offset", problem, "load into a tile of its own, and place it with tensor_copy")


def _misuse(engine: Engine, role: str, operands: Mapping[str, Tensor], tile: Tensor) -> str | None:
    op = current().op
    if op not in _INDIRECT_INPUTS or role not in ("dst", *_INDIRECT_INPUTS[op]):
        return f"{role} cannot be an .indirect() view"
    if engine is Engine.gpsimd and op not in ("tensor_tensor", "tensor_scalar"):
        return "on the GpSimd Engine it takes no .indirect() view"
    if engine is Engine.scalar and role == "dst" and tile.buffer is Space.psum:
        return "the Scalar Engine cannot scatter into PSUM"
    if op == "nc_matmul" and role != "dst" and tile.dtype not in _INDIRECT_FACTORS:
        return f"{role} is an .indirect() view of {tile.dtype}, not of a 16-bit or 8-bit float"
    if op == "nc_matmul_mx" and role != "dst":
        partner = role.removesuffix("_scale") if role.endswith("_scale") else f"{role}_scale"
        if _index_place(operands[partner]) != _index_place(tile):
            return f"{role} and {partner} must be .indirect() views with one index"
    return None


def _index_place(tile: Tensor) -> tuple[object, ...] | None:
    index = tile.indirection.indices if tile.indirection else None
    return None if index is None else (index.memory, index.offset, index.shape, index.strides)


def _check_starts(role: str, operands: Mapping[str, Tensor], tile: Tensor) -> None:
    """The compiler lines up the tiles that it places itself."""
    assert tile.indirection is not None
    index = tile.indirection.indices.bind()
    beside: Tensor | None = tile
    if role == "dst":
        beside = next((operands[name] for name in _INDIRECT_INPUTS[current().op] if name in operands), None)
        if beside is not None and beside.buffer is Space.psum:
            beside = beside.indirection.indices if beside.indirection else None
    data = beside.access or beside.bind() if beside is not None and not role.endswith("_scale") else index
    is_placed = index.allocation.address and data.allocation.address
    if index.partition % _QUADRANT or (is_placed and index.partition != data.partition):
        problem = (
            f"the index of {role} starts on partition {index.partition}, and the data beside it on {data.partition}"
        )
        broken("indirect-start", problem, f"start both on the same multiple of {_QUADRANT}")
