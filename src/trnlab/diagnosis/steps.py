"""What kind of work an instruction does to values."""

from __future__ import annotations

from trnlab.trace.record import Access, Instruction

_COPIES = frozenset({
    *("dma_copy", "dma_transpose", "tensor_copy", "tensor_copy_predicated", "nc_transpose", "nc_stream_shuffle"),
    *("nc_n_gather", "local_gather", "sendrecv", "all_gather", "all_to_all", "collective_permute"),
})  # fmt: skip
_SELECTIONS = frozenset({"affine_select", "select_reduce", "range_select", "nc_match_replace8", "max8"})
_SUMS = frozenset({"nc_matmul", "tensor_reduce", "tensor_partition_reduce", "bn_stats", "bn_aggr", "all_reduce"})


def is_copy(step: Instruction) -> bool:
    """Whether it moves values, and at most changes their type."""
    if step.op == "activation":
        arguments = step.form.arguments
        return step.form.mode == "copy" and (arguments.get("scale"), arguments.get("bias", 0)) == (1, None)
    return step.op in _COPIES or (step.op == "nc_matmul" and "data" in step.form.reads)


def keeps_values(step: Instruction, dst: Access) -> bool:
    return is_copy(step) and all(source.dtype is dst.dtype for source in step.reads[:1])


def selects(step: Instruction) -> bool:
    """Whether each result is a value that it reads, or a constant."""
    return step.op in _SELECTIONS


def negates(step: Instruction, dst: Access) -> bool:
    """Whether this destination gets a reduction with its sign changed."""
    arguments = step.form.arguments
    return bool(
        arguments.get("negate") or (arguments.get("reduce_res_negate") and dst is step.operands.get("reduce_res"))
    )


def sums(step: Instruction) -> bool:
    return step.op in _SUMS and not is_copy(step) and step.form.arguments.get("op", "add") == "add"


def adds(step: Instruction) -> bool:
    return sums(step) or any(each in ("add", "subtract") for each in step.form.arguments.values())
