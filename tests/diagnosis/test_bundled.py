"""Bugs planted in the bundled kernels, which are towers of helpers."""

import numpy as np
import pytest

from tests.diagnosis.planted import failed, text
from tests.kernels.edits import edited
from tests.kernels.test_embedding_bag import plant
from trnlab.suites import attention


@pytest.fixture
def in_attention(tmp_path, monkeypatch):
    def diagnosis(dtype, *edit):
        monkeypatch.setattr(attention, "sd_attention", edited(tmp_path, "attention", edit).sd_attention)
        case = attention.peaked.function(np.random.default_rng(0), (3, 333, 40), dtype)
        return failed(tmp_path, 2, case).diagnoses[0]

    return diagnosis


def test_an_overflow_of_attention_s_weights(in_attention):
    nan, infinity = in_attention("float32", "negate=True", "negate=False").origins
    assert (nan.made_by.op, infinity.made_by.op) == ("nc_matmul", "activation")
    assert infinity.how == "its result is too large for float16"


def test_a_dropped_tile_of_keys(in_attention):
    found = in_attention("bfloat16", "if chunk.count % P_MAX > 0:", "if False:")
    batch, channel, _ = found.element
    assert (found.arguments[-1], found.rounding) == (f"v[{batch}, 0:256, {channel}]", None)


def test_scores_in_bfloat16(in_attention):
    old = "(row.queries.count, columns), dtype=nl.float32"
    loss, *_ = in_attention(
        "float32", old, old.replace("nl.float32", "nl.float32 if columns == 1 else nl.bfloat16")
    ).rounding.losses
    assert "scores_sb" in text(loss)


@pytest.mark.parametrize("bug", ["wrong-scale", "gain-not-rounded", "rounded-twice"])
def test_a_kernel_that_rounds_on_purpose_gets_no_confident_verdict(bug, tmp_path, monkeypatch):
    case = plant(bug, tmp_path, monkeypatch)
    (found,) = failed(tmp_path, 1, case(np.random.default_rng(0))).diagnoses
    assert "dma_copy" in text(found.store)
    assert found.blamed == found.store
    assert "the error is rounding" not in str(found)
