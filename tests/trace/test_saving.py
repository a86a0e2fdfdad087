"""A saved trace is plain data: the same facts, with no values, no paths of one machine and no private text."""

import gzip
import hashlib
import json
import runpy

import numpy as np
import pytest

import trnlab
from tests.timing import kernels as timed
from tests.trace import kernels
from tests.trace.kernels import X, nisa, nl
from trnlab import sim, timing, trace
from trnlab.checks.capacity import find_peaks
from trnlab.checks.races import check_races
from trnlab.trace.enums import Engine, Space


def lookup(seed, skipped=5, target="trn2"):
    rng = np.random.default_rng(seed)
    ids = rng.integers(0, 1000, (128, 1), np.int32)
    ids[rng.permutation(128)[:skipped]] = -1
    scalars = (rng.integers(1, 16, (1, 1), np.int32) for _ in range(2))
    launch = sim.run(kernels.lookup, (rng.random((1000, 16), np.float32), ids, *scalars), lnc=2, target=target)
    assert launch.findings == []
    return launch


def zeros(*shapes):
    return [np.zeros(shape, np.float32) for shape in shapes]


LAUNCHES = {
    "helpers": lambda: sim.run(kernels.add, (X,), {"second": 32, "stop": 999}),
    "run-time addresses": lambda: lookup(0),
    "all rows skipped": lambda: lookup(0, skipped=128, target="trn3"),
    "spills": lambda: sim.run(timed.hold, zeros((16, 128, 4096)), {"count": 16}, arithmetic=False),
    "assorted": lambda: sim.run(timed.assortment, zeros((128, 512)), target="trn1"),
    "no arithmetic": lambda: sim.run(timed.gather, (*zeros((9, 16)), np.zeros((128, 1), "i4")), arithmetic=False),
    "stated order": lambda: sim.run(lambda: ordered()),
    "empty": lambda: sim.run(lambda x: x, (X,)),
}


def ordered():
    first = nisa.memset(nl.ndarray((8, 8), nl.float32, address=(32, 64)), float("-inf"))
    nisa.iota(nl.ndarray((8, 8), nl.int32), np.array([[1, 8]]), offset=np.int64(3)).depends_on(first)


@pytest.mark.parametrize("name", LAUNCHES)
def test_a_loaded_trace_has_the_same_estimate_findings_and_bytes(name, tmp_path):
    launch, path = LAUNCHES[name](), tmp_path / "launch.trace"
    assert launch.trace.save(path) == hashlib.sha256(path.read_bytes()).hexdigest()
    loaded = trnlab.trace.load(path)
    assert trnlab.timing.estimate(loaded) == trnlab.timing.estimate(launch.trace) == launch.estimate
    assert list(map(str, loaded.findings)) == list(map(str, launch.findings))
    assert (loaded.name, loaded.lnc, loaded.rank, loaded.lowering) == (
        launch.name,
        launch.lnc,
        0,
        sim.LOWERING_REVISION,
    )
    assert getattr(find_peaks(loaded)[Space.sbuf], "nbytes", 0) == launch.peak_sbuf_bytes
    assert loaded.to_bytes() == path.read_bytes() == LAUNCHES[name]().trace.to_bytes()


def test_it_holds_operands_by_role_every_other_argument_and_the_stacks():
    loaded = trace.from_bytes(sim.run(kernels.add, (X,), {"second": 32}).trace.to_bytes())
    loads = [step for step in loaded.instructions if step.site.line == kernels.line_of("load")]
    assert (len(loads), len({step.form for step in loads}), len({step.stack for step in loads})) == (9, 1, 2)
    assert [step.operands["src"].start for step in loads[1:]] == list(range(0, 1024, 128))
    scale = next(step for step in loaded.instructions if step.op == "tensor_scalar")
    assert (scale.engine, scale.form.alternative, list(scale.operands)) == (
        Engine.vector,
        Engine.scalar,
        ["dst", "data"],
    )
    given, defaults = {"op0": "multiply", "operand0": 3.0}, {"op1": None, "operand1": None, "engine": "unknown"}
    assert scale.form.arguments == given | defaults | {"reverse0": False, "reverse1": False}
    allocated = scale.operands["dst"].allocation.stack.frames
    assert [frame.line for frame in allocated] == list(map(kernels.line_of, ("second", "inner", "allocate")))
    assert loaded.statements[scale.site].text == "nisa.tensor_scalar(tile, tile, nl.multiply, 3.0)"
    assert {name: tensor.shape for name, tensor in loaded.outputs.items()} == {"output": (128, 256)}


def test_other_values_and_indices_give_the_same_bytes():
    assert lookup(1).trace.to_bytes() == lookup(2).trace.to_bytes() != lookup(1, skipped=6).trace.to_bytes()


def test_a_finding_that_quotes_a_value_is_saved_without_its_message():
    def kernel(x):
        return kernels.stored(nl.log(nl.load(x)))

    launch = sim.run(kernel, (np.full((4, 4), -1234.5, np.float32),))
    assert "-1234.5" in launch.findings[0].message
    assert b"1234" not in gzip.decompress(launch.trace.to_bytes())
    assert trace.from_bytes(launch.trace.to_bytes()).findings[0].rule == "input-outside-range"


def test_races_cannot_be_judged_without_the_addresses():
    with pytest.raises(ValueError, match="run-time addresses"):
        list(check_races(trace.from_bytes(lookup(0).trace.to_bytes())))


def launch_from(folder):
    folder.mkdir()
    source = (
        "from tests.trace.kernels import stored, nl\ndef kernel(x):\n    return stored(nl.load(x[0:999, :]) * 0.125)"
    )
    (folder / "mine.py").write_text(source)
    return sim.run(runpy.run_path(str(folder / "mine.py"))["kernel"], (X,))


def test_the_same_code_in_another_folder_gives_the_same_bytes_and_loads_without_its_source(tmp_path):
    one, other = tmp_path / "one", tmp_path / "ä b"
    data = launch_from(one).trace.to_bytes(root=one)
    (tmp_path / "link").symlink_to(other)
    assert data == launch_from(other).trace.to_bytes(root=tmp_path / "link")
    (one / "mine.py").unlink()
    assert {line.file for line in timing.estimate(trace.from_bytes(data)).lines} == {"mine.py", kernels.__file__}
    lines = timing.estimate(trace.from_bytes(data, root=one)).lines
    assert "nl.load" in next(line.text for line in lines if line.file == str(one / "mine.py"))


def test_a_private_files_text_is_left_out(tmp_path):
    launch = launch_from(tmp_path / "secret")
    data = launch.trace.to_bytes(root=tmp_path, private=lambda file: file == str(tmp_path / "secret" / "mine.py"))
    for text in (b"nl.load(", b"999"):
        assert text in gzip.decompress(launch.trace.to_bytes(root=tmp_path))
        assert text not in gzip.decompress(data).replace(kernels.__file__.encode(), b"")
    assert b"nisa.dma_copy(dst=out, src=tile)" in gzip.decompress(data)
    assert timing.estimate(trace.from_bytes(data)).latency_us == launch.estimate.latency_us


def test_a_long_loop_takes_under_a_byte_an_instruction():
    launch = sim.run(timed.copy, zeros((128, 2048)), {"width": 16, "rows": 8}, arithmetic=False)
    assert len(launch.trace.to_bytes()) < launch.instruction_count == 4096


def test_a_launch_that_stopped_is_saved_and_has_no_estimate():
    loaded = trace.from_bytes(sim.run(kernels.add, (X,), {"second": 0}).trace.to_bytes())
    assert (loaded.finished, len(loaded.instructions), loaded.findings[0].kind) == (False, 1, "kernel-exception")
    with pytest.raises(ValueError, match="stopped before its end"):
        timing.estimate(loaded)


def edited(data, **changes):
    return gzip.compress(json.dumps(json.loads(gzip.decompress(data)) | changes, separators=(",", ":")).encode())


DAMAGE = {
    "empty": lambda data: b"",
    "cut short": lambda data: data[:-3],
    "appended to": lambda data: data + b"\n",
    "one bit": lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:],
    "a pickle": lambda data: b"\x80\x04K\x01.",
    "other JSON": lambda data: gzip.compress(b"[1]"),
    "wrong type": lambda data: edited(data, forms="none"),
    "no such step": lambda data: edited(data, instructions=[99]),
    "short columns": lambda data: edited(data, places=[[], [], []]),
    "no such chip": lambda data: edited(data, target="trn9"),
    "no statements": lambda data: edited(data, statements=[]),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_named(damage, tmp_path):
    data = sim.run(kernels.add, (X,)).trace.to_bytes()
    assert trace.from_bytes(edited(data)).finished
    (tmp_path / "bad").write_bytes(DAMAGE[damage](data))
    with pytest.raises(trace.TraceError, match="bad is damaged, or is not a trace"):
        trace.load(tmp_path / "bad")


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(trace.NewerTraceError, match=r"format 2.*upgrade trnlab"):
        trace.from_bytes(edited(sim.run(kernels.add, (X,)).trace.to_bytes(), trnlab_trace=2, forms=None))
