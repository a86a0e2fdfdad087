"""What a patched model's scores are held to."""

from __future__ import annotations

from typing import Any

import numpy as np

from trnlab.suites.encoder.text import PASSAGES

LEAST_PEARSON = 0.9999
ERROR_SHARE = 0.05
"""The bound on a score's error, as a share of the reference scores' standard deviation.

That correlation allows an RMS error of 1.4% of it, and the largest of 64 such errors stays under 3.5 times as much.
"""


def error_bound(reference: np.ndarray) -> float:
    return ERROR_SHARE * float(reference.std())


def by_query(scores: np.ndarray) -> np.ndarray:
    """A row for each query that has all of its passages."""
    return scores[: len(scores) // PASSAGES * PASSAGES].reshape(-1, PASSAGES)


def judge_scores(reference: np.ndarray, stock: np.ndarray, nki: np.ndarray) -> dict[str, Any]:
    """Metrics, and `failures`. The pairs are followed by a batch that shares only sequence 0 with the first."""
    pairs, bound = len(reference), error_bound(reference)
    found = _agreement("stock", stock[:pairs], reference) | _agreement("nki", nki[:pairs], reference)
    isolated = nki[0].tobytes() == nki[pairs].tobytes()
    pearson, error, top1, stock_top1 = (found[k] for k in ("pearson_nki", "max_abs_err_nki", "top1_nki", "top1_stock"))
    gates = {
        f"the Pearson correlation with float32 is {pearson:.6f}, under {LEAST_PEARSON}": pearson >= LEAST_PEARSON,
        f"a score is off by {error:.3g}, over the bound of {bound:.3g}": error <= bound,
        f"top-1 agreement is {top1:.0%}, under the stock model's {stock_top1:.0%}": top1 >= stock_top1,
        f"sequence 0 scored {nki[0]}, but {nki[pairs]} among other neighbours": isolated,
    }
    failures = [message for message, held in gates.items() if not held]
    return found | {
        "max_abs_err": error,
        "max_abs_err_bound": bound,
        "padding_isolated": isolated,
        "failures": failures,
    }


def _agreement(role: str, scores: np.ndarray, reference: np.ndarray) -> dict[str, float]:
    with np.errstate(invalid="ignore", divide="ignore"):  # constant scores have no correlation, and NaN fails the gate
        pearson = np.corrcoef(scores, reference)[0, 1]
    return {
        f"pearson_{role}": float(pearson),
        f"top1_{role}": float(np.mean(by_query(scores).argmax(axis=1) == by_query(reference).argmax(axis=1))),
        f"max_abs_err_{role}": float(np.abs(scores - reference).max()),
    }
