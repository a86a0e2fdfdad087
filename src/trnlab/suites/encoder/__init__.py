"""Rerankers patched with the encoder's kernels, against the same models in float32 and in stock bfloat16."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import numpy as np

import trnlab

if TYPE_CHECKING:
    from trnlab.suites.encoder.rerankers import Reranker

GTE = "Alibaba-NLP/gte-multilingual-reranker-base"
MINILM = "cross-encoder/ms-marco-MiniLM-L6-v2"
SHAPES = ((256, 32), (128, 32), (512, 3), (1024, 8), (768, 3))
"""(L, batch). A batch of 3 splits one sequence's queries over two cores."""

_SETTINGS = trnlab.load_settings()
_NAMED = os.environ.get("GTE_TEST_MODEL") or _SETTINGS.encoder.model


def _rows(shapes: Any, default: Any = ()) -> list[Any]:
    """All but the `default` shapes need `--full`."""
    rows = {shape: {"L": shape[0], "bs": shape[1]} for shape in shapes}
    return [row if shape in default else trnlab.full(row) for shape, row in rows.items()]


@trnlab.sweep(
    *_rows(SHAPES, default=SHAPES if trnlab.on_device() else [(128, 32)] if _NAMED else ()), model=[_NAMED or GTE]
)
def reranker(rng: np.random.Generator, model: str, L: int, bs: int) -> trnlab.Case:
    """The model that the user chose, or else GTE's checkpoint."""
    folder = _SETTINGS.root / os.path.expanduser(model)  # noqa: PTH111  (the name need not be a path)
    name = str(folder) if folder.is_dir() else model
    return _pretrained_case(rng, name, L, bs, named=bool(_NAMED), remote_code=_SETTINGS.encoder.trust_remote_code)


@trnlab.sweep(*_rows([(128, 8), *SHAPES[:3]], default=[(128, 8)]))
def minilm(rng: np.random.Generator, L: int, bs: int) -> trnlab.Case:
    """Real weights in the BERT layout, small enough for every run."""
    return _pretrained_case(rng, MINILM, L, bs, named=False, remote_code=False)


@trnlab.sweep(*_rows([(128, 7), *SHAPES], default=[(128, 7)]))
def gte_random_weights(rng: np.random.Generator, L: int, bs: int) -> trnlab.Case:
    """GTE's true widths. It takes two layers for every token's output to reach the score."""
    return _case(rng, _rerankers().RandomGte(layers=2), L, bs)


def _rerankers() -> Any:
    """Imported for a case only, so that listing the suite does not load torch."""
    trnlab.require("transformers").utils.logging.disable_progress_bar()  # first, since its extra brings both
    trnlab.require("torch")
    from trnlab.suites.encoder import rerankers

    return rerankers


def _pretrained_case(
    rng: np.random.Generator, name: str, length: int, size: int, named: bool, remote_code: bool
) -> trnlab.Case:
    rerankers = _rerankers()
    try:
        return _case(rng, rerankers.Pretrained(name, remote_code), length, size)
    except rerankers.UnavailableError as error:
        if named:
            raise
        raise trnlab.Skip(str(error)) from error


def _case(rng: np.random.Generator, model: Reranker, length: int, size: int) -> trnlab.Case:
    from trnlab.suites.encoder.scoring import reranking_case

    return reranking_case(rng, model, length, size, _attn_lengths(), trnlab.on_device())


def _attn_lengths() -> tuple[int, ...]:
    if not (text := os.environ.get("GTE_ATTN_LENGTHS")):
        return _SETTINGS.encoder.attn_lengths
    try:
        return tuple(int(word) for word in text.replace(",", " ").split())
    except ValueError:
        raise ValueError(f"GTE_ATTN_LENGTHS must list integers, such as 128,256, not {text!r}") from None
