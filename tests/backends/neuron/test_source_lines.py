"""Invented rows in the schema of AWS's reference, with times that can be added up by eye."""

import pyarrow.parquet
import pytest

from trnlab.backends.neuron import source_lines


def row(engine, start, end, at=None, opcode="ADD", **fields):
    return {"engine": engine, "opcode": opcode, "start_ts": start, "end_ts": end, "nki_source_location": at, **fields}


def save(file, rows):
    columns = {name: [each.get(name) for each in rows] for each in rows for name in each}
    pyarrow.parquet.write_table(pyarrow.table(columns), file)


def test_time_is_merged_by_line_engine_and_core_and_matched_to_local_files(tmp_path):
    files = [tmp_path / folder / "kernel.py" for folder in ("mine", "other")]
    for file in files:
        file.parent.mkdir()
        file.write_text("def kernel():\n    load()  # it\n    multiply()\n")
    at = "/build/a b/mine/kernel.py"
    first = [
        row("Tensor", 0, 3000, f"{at}:3", "LDWEIGHTS"),
        row("tensor", 1000, 2000, f"['{at}:3', '{at}:9']", "MATMUL"),
        row("tensor", 2500, 4000, None, "MATMUL", kernel_instruction_name="inst.1:0"),
        row("tensor", 4000, 90_000, f"{at}:3", "EVENT_SEMAPHORE"),
    ]
    second = [
        row("tensor", 0, 1000, f"{at}:3", "MATMUL", pcore_idx=1),
        row("sync", 0, 10, f"{at}:2", dma_trigger_start_ts=500, dma_trigger_end_ts=7500, hbm_read_bytes=64),
        row("vector", 0, 200, None, bir_debug_info_source_location="/compiler/spill.cpp:12"),
        row("vector", 200, 500),
    ]
    save(tmp_path / "Instruction_0.parquet", first)
    save(tmp_path / "Instruction_1.parquet", second)
    named = {"kernel_instruction_name": "inst.1:0", "file_path": at, "line_number": 3}
    save(tmp_path / "KernelInstructions.parquet", [named])

    lines = source_lines.as_profile(source_lines.measure(tmp_path), list(map(str, files)))
    assert [(line.file, line.text, line.engine, line.op, line.count, line.cores, line.bytes) for line in lines] == [
        (str(files[0]), "load()", "dma", "ADD", 1, 1, 64),
        (str(files[0]), "multiply()", "tensor", "LDWEIGHTS MATMUL", 4, 2, 0),
        ("", "", "vector", "ADD", 2, 1, 0),
    ]
    assert [line.busy_us for line in lines] == pytest.approx([7, 4, 0.5])


def test_a_profile_that_names_no_line_gives_none(tmp_path):
    assert source_lines.measure(tmp_path) == []
    save(tmp_path / "Instruction.parquet", [row("vector", 0, 10)])
    assert source_lines.measure(tmp_path) == []
