"""The cycles of one instruction on an engine, from its row of the cost table and its operands in the trace."""

from __future__ import annotations

import math
from collections.abc import Callable

from trnlab.timing.costs import CostTable, Row
from trnlab.trace.dtypes import bfloat16, float16, float32
from trnlab.trace.enums import Space
from trnlab.trace.record import Access, Form, Instruction
from trnlab.trace.targets import PARTITIONS

Operands = dict[str, Access]


def tensor_cycles(step: Instruction, costs: CostTable) -> float:
    operands = step.operands
    if data := operands.get("data"):  # a transpose, also where nc_matmul makes it
        row = costs.row("tensor", "nc_transpose")
        cycles = max(data.shape[0], min(row["least_cycles"], data.free_size))
        return cycles * row["float32"] if data.dtype is float32 else cycles
    row, result, arguments = costs.row("tensor", step.op), operands["dst"], step.form.arguments
    cycles = max(min(row["least_cycles"], result.shape[0]), result.free_size)
    if operands["stationary"].dtype is float32 or operands["moving"].dtype is float32:
        is_hinted = arguments.get("is_stationary_onezero") or arguments.get("is_moving_onezero")
        cycles *= row.get("onezero" if is_hinted else "float32", 1)
        if not step.form.mode and operands["stationary"].shape[0] <= PARTITIONS // 2:
            cycles *= row.get("half_rows_float32", 1)
    return cycles


def compute_cycles(step: Instruction, engine: str, costs: CostTable) -> float:
    """On the Vector, Scalar, GpSimd or Sync Engine."""
    form, operands = step.form, step.operands
    if form.op == "tensor_scalar" and "rsqrt" in (form.arguments["op0"], form.arguments["op1"]):
        row = costs.row("gpsimd", form.op)  # only GpSimd has it, whichever engine was asked for
        return max(row["least_cycles"], row["start_cycles"] + row["when_rsqrt"] * operands["dst"].free_size)
    row = costs.row(engine, form.op)
    if formula := _FORMULAS.get(form.op):
        return max(row["least_cycles"], formula(row, form, operands))
    rate = row["cycles_per_element"]
    if case := _CASES.get(form.op):
        rate = row.get(case(form, operands), rate)
    elements = operands[row["counts"]].free_size if row["counts"] else 0
    cycles = max(row["least_cycles"], row["start_cycles"] + rate * elements)
    if "dynamic_least_cycles" in row and any(tile.dynamic for tile in _stream(operands)):
        cycles = max(cycles, row["dynamic_least_cycles"])
    return cycles + row["reduce_res_cycles"] if "reduce_res" in operands else cycles


def _16_bit(*tiles: Access) -> bool:
    return all(tile.dtype is bfloat16 or tile.dtype is float16 for tile in tiles)


def _dense(*tiles: Access) -> bool:
    return all(tile.strides[-1] == tile.dtype.itemsize for tile in tiles)


def _in_sbuf(*tiles: Access | None) -> bool:
    return all(tile is not None and tile.allocation.space is Space.sbuf for tile in tiles)


def _stream(operands: Operands) -> tuple[Access, Access]:
    return operands["dst"], operands.get("src") or operands["data"]


def _streaming(form: Form, operands: Operands) -> str:
    tiles = _stream(operands)
    if not _16_bit(*tiles):
        return "when_in_sbuf" if _in_sbuf(*tiles) else ""
    return ("", "when_16_bit_dense_or_in_sbuf", "when_16_bit_dense_in_sbuf")[_dense(*tiles) + _in_sbuf(*tiles)]


def _tensor_tensor(form: Form, operands: Operands) -> str:
    dst, *inputs = operands["dst"], operands["data1"], operands["data2"]
    if not _in_sbuf(*inputs):
        return ""
    if not _16_bit(dst, *inputs):
        return "when_in_sbuf"
    return "when_16_bit_dense" if _dense(dst, *inputs) else "when_16_bit"


def _scalar_tensor_tensor(form: Form, operands: Operands) -> str:
    inputs, operators = (operands["data"], operands["operand1"]), (form.arguments["op0"], form.arguments["op1"])
    if operators == ("subtract", "multiply") and _16_bit(operands["dst"], *inputs):
        return "when_16_bit_subtract_multiply"
    return "when_in_sbuf" if _in_sbuf(*inputs) else ""


def _tensor_reduce(form: Form, operands: Operands) -> str:
    is_packed = operands["dst"].dtype is operands["data"].dtype is bfloat16
    return "when_bfloat16_add_or_maximum" if is_packed and form.arguments["op"] in ("add", "maximum") else ""


def _memset(form: Form, operands: Operands) -> str:
    return "when_16_bit_zero" if form.arguments["value"] == 0 and _16_bit(operands["dst"]) else ""


def _predicated(form: Form, operands: Operands) -> str:
    return "when_in_sbuf" if _in_sbuf(operands.get("src") or operands.get("on_true"), operands["predicate"]) else ""


_CASES: dict[str, Callable[[Form, Operands], str]] = {
    "tensor_copy": _streaming,
    "tensor_scalar": _streaming,
    "tensor_tensor": _tensor_tensor,
    "scalar_tensor_tensor": _scalar_tensor_tensor,
    "tensor_reduce": _tensor_reduce,
    "memset": _memset,
    "tensor_copy_predicated": _predicated,
    "select_reduce": _predicated,
}
"""For the instructions whose rate depends on their operands: which `when_` entry applies, if any."""


def _n_gather(row: Row, form: Form, operands: Operands) -> float:
    results = operands["dst"].free_size
    starts = math.ceil(results / row["elements_per_start"])
    return starts * row["start_cycles"] + row["cycles_per_element"] * (operands["data"].free_size + results)


def _partition_reduce(row: Row, form: Form, operands: Operands) -> float:
    data = operands["data"]
    passes = math.ceil(data.shape[0] / row["partitions_per_pass"])
    return row["start_cycles"] + row["cycles_per_element"] * passes * data.free_size


def _topk(row: Row, form: Form, operands: Operands) -> float:
    search = row["cycles_per_element"] * form.arguments["n"]
    return row["start_cycles"] + search + row["cycles_per_result"] * operands["val_dst"].free_size


_FORMULAS: dict[str, Callable[[Row, Form, Operands], float]] = {
    "nc_n_gather": _n_gather,
    "tensor_partition_reduce": _partition_reduce,
    "topk": _topk,
}
"""The instructions that are not one pass over one operand."""
