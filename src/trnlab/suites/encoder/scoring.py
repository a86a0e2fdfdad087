"""One case: a reranker at one shape, in float32, in stock bfloat16 and patched."""

from __future__ import annotations

import os
from functools import partial
from typing import Any

import numpy as np
import torch

import trnlab
import trnlab_kernels
from trnlab.suites.encoder import gates
from trnlab.suites.encoder.rerankers import Batch, Reranker, build_patched, build_stock
from trnlab.suites.encoder.text import PASSAGES, TOPICS, draw_passage

_REFERENCE_BATCH = 8
_REDRAWS = 10


def reranking_case(
    rng: np.random.Generator, reranker: Reranker, length: int, size: int, attn_lengths: tuple[int, ...], on_device: bool
) -> trnlab.Case:
    """Score as many of the 64 pairs as fill whole batches of `size`, then the batch that tests isolation."""
    model = reranker.load(torch.float32)
    if length > (positions := _positions(model)):
        raise trnlab.Skip(f"{reranker.name} takes at most {positions} tokens")
    inputs, reference = _draw_pairs(rng, reranker, model, length, len(TOPICS) * PASSAGES // size * size)
    pairs = len(reference)
    rows = [*torch.arange(pairs).split(size), torch.tensor([0, *range(pairs - 1, pairs - size, -1)])]
    batches = [_rows_of(inputs, chosen) for chosen in rows]

    layers = trnlab_kernels.patch_model(model, attn_lengths)
    each_layer = ["mlp_ln" if model.config.model_type in ("bert", "xlm-roberta") else "gated_mlp_ln"]
    each_layer += ["attn_block"] * (length in attn_lengths)
    real = inputs["attention_mask"].sum(dim=1)
    facts = {
        "model": reranker.name,
        "lnc": int(os.environ.get("NEURON_LOGICAL_NC_CONFIG", "1")),
        "L": length,
        "bs": size,
        "pairs": pairs,
        "real_len": [int(real.min()), int(real.max())],
        "layers_patched": layers,
        "attention": "attn_block" if length in attn_lengths else f"stock: {length} is not in attn_lengths",
    }
    return trnlab.Case(
        kernel=trnlab.Model(
            build=partial(build_patched, reranker, attn_lengths),
            stock=partial(build_stock, reranker, on_device),
            unit="pairs",
        ),
        args=(batches,),
        check=partial(_check, reference, facts),
        min_launches=dict.fromkeys(each_layer, model.config.num_hidden_layers * len(batches)) | {"ln": len(batches)},
        warmup=5,
        iterations=20,
    )


def _check(reference: np.ndarray, facts: dict[str, Any], output: dict[str, Any], _: list[Batch]) -> dict[str, Any]:
    stock, nki = (output[role].double().numpy().ravel() for role in ("stock", "nki"))
    return facts | gates.judge_scores(reference, stock, nki)


def _draw_pairs(
    rng: np.random.Generator, reranker: Reranker, model: Any, length: int, count: int
) -> tuple[Batch, np.ndarray]:
    """The pairs' tokens and their float32 scores.

    Where a query's best two passages nearly tie, rounding picks the winner, and top-1 agreement would be a coin toss.
    So a runner-up that is within the error bound of the best is drawn again. Only the float32 model has a say in that.
    """

    def draw(pairs: list[int]) -> Batch:
        places = [divmod(pair, PASSAGES) for pair in pairs]
        return reranker.encode([(TOPICS[q].query, draw_passage(rng, q, rank, length)) for q, rank in places], length)

    inputs = draw(list(range(count)))
    scores = _score(model, inputs)
    for _ in range(_REDRAWS):
        table = gates.by_query(scores)
        close = table >= table.max(axis=1, keepdims=True) - gates.error_bound(scores)
        close[np.arange(len(table)), table.argmax(axis=1)] = False
        if not (pairs := np.flatnonzero(close).tolist()):
            break
        fresh = draw(pairs)
        scores[pairs] = _score(model, fresh)
        for name, tensor in inputs.items():
            tensor[pairs] = fresh[name]
    return inputs, scores


@torch.no_grad()
def _score(model: Any, inputs: Batch) -> np.ndarray:
    """Pairs of similar length go together, without the padding that all of them end in."""
    mask = inputs["attention_mask"]
    ends, scores = (mask * torch.arange(1, mask.shape[1] + 1)).amax(dim=1), np.empty(len(mask))
    for rows in ends.argsort(stable=True).split(_REFERENCE_BATCH):
        batch = {name: tensor[rows, : ends[rows].max()] for name, tensor in inputs.items()}
        scores[rows.numpy()] = model(**batch)[0].double().numpy().ravel()
    return scores


def _rows_of(inputs: Batch, rows: torch.Tensor) -> Batch:
    return {name: tensor[rows] for name, tensor in inputs.items()}


def _positions(model: Any) -> int:
    """XLM-RoBERTa counts its positions from after the padding id."""
    config = model.config
    return int(config.max_position_embeddings - (config.pad_token_id + 1 if config.model_type == "xlm-roberta" else 0))
