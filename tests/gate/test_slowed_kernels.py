"""The package's own kernels, damaged in ways that leave the output right: the gate must name the line."""

import dataclasses
from pathlib import Path

import pytest

from tests.kernels.edits import edited, run_case
from trnlab import sim
from trnlab.gate import Gate, Sweep

sim.install()
from trnlab.suites import attention, vocab_mask  # noqa: E402


@pytest.fixture
def judge(tmp_path, monkeypatch):
    """The verdict on an edit, and the edited module's lines."""

    def result_of(name, lnc, *edits):
        module = edited(tmp_path, name, *edits)
        monkeypatch.setattr(vocab_mask, "vocab_mask", module)

        def build(rng):
            if name == "vocab_mask":
                return vocab_mask.shard.function(rng, (131072,), "llama3", "int32")
            case = attention.normal.function(rng, (1, 1024, 128), "float32")
            return dataclasses.replace(case, kernel=module.sd_attention, atol=1e-2)

        result = run_case(tmp_path, build, lnc)
        assert result.status == "passed"
        return result, Path(module.__file__).read_text(encoding="utf-8").splitlines()

    def judged(name, *edits, lnc=1):
        baseline = Sweep.of([result_of(name, lnc)[0]], run_id="before", time=1.0)
        result, lines = result_of(name, lnc, *edits)
        verdicts = Gate(Sweep("after", 2.0), [baseline]).judge(result).verdicts
        return next(verdict for verdict in verdicts if verdict.metric == "estimated_latency_us"), lines

    return judged


def blamed(verdict, lines):
    assert verdict.outcome == "regressed"
    return lines[int(verdict.causes[0].split()[0].partition(":")[2]) - 1]


def test_narrower_dmas(judge):
    whole = "    nisa.dma_copy(dst=words_sb, src=ids.reshape((rows, columns * words)), dge_mode=AHEAD)"
    narrow = """    for left in range(0, columns, 32):
        nisa.dma_copy(dst=words_sb[:, left : left + 32], src=ids.reshape((rows, columns))[:, left : left + 32])"""
    verdict, lines = judge("vocab_mask", (whole, narrow))
    assert "left + 32" in blamed(verdict, lines)
    assert "2 -> 32 transfers" in verdict.causes[0]


def test_a_load_moved_into_a_loop(judge):
    passed_on = ("return Section(keys_sb, values_sb, count)", "return Section(keys_sb, values_sb, count, v)")
    field = ("terms, head]\n    count: int", "terms, head]\n    count: int\n    v: Any")
    reloaded = (
        "        values_sb = row.section.values_sb[0 : weights_sb.shape[0], tile, :, :].flatten_dims(1, 2)",
        """        values_sb = nl.ndarray((P_MAX, terms * head), dtype=nl.bfloat16, buffer=nl.sbuf)
        nisa.tensor_copy(dst=values_sb[:, head:], src=row.section.values_sb[:, tile, 1, :])
        nisa.dma_copy(dst=values_sb[:, :head], src=row.section.v[nl.ds(tile * P_MAX, P_MAX), :])""",
    )
    assert "row.section.v[" in blamed(*judge("attention", passed_on, field, reloaded))


def test_float32_matmuls(judge):
    assert "nc_matmul" in blamed(
        *judge("attention", ("terms_for(matrix, (rows,), count, dtype)", "sbuf((rows, 2, count))"))
    )


def test_one_core_idle(judge):
    verdict, lines = judge("attention", ("share = ceil_div(batch * tiles, cores)", "share = batch * tiles"), lnc=2)
    assert "nisa." in blamed(verdict, lines)
    assert "with one core now idle" in verdict.message


def test_a_comment_and_a_rename_change_nothing(judge):
    verdict, _ = judge("attention", ("def attend(", "# A remark.\n\n\ndef attend("), ("scores_psum", "logits_psum"))
    assert (verdict.outcome, verdict.change_pct) == ("unchanged", 0)
