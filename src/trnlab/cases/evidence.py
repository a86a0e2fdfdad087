"""The arrays of a case that went wrong, kept for whoever must find out why."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

import numpy as np

from trnlab.cases.accuracy import abs_error, is_real
from trnlab.cases.arrays import flatten, input_arrays, portable
from trnlab.cases.case import Case
from trnlab.cases.oracles import run_reference

MISMATCH = "mismatch.npz"
_MISMATCH_BYTES = 32 << 20


def save_mismatch(case: Case, output: Any, expected: Any, workdir: Path) -> dict[str, Path]:
    """Keep the inputs, both outputs and their difference, leaving out the largest arrays if they do not fit."""
    got, want = flatten(output), flatten(expected)
    arrays = input_arrays(case) | got | {name.replace("output", "expected", 1): array for name, array in want.items()}
    for (name, array), other in zip(got.items(), want.values(), strict=False):
        if array.shape == other.shape and is_real(array) and is_real(other):
            arrays[name.replace("output", "difference", 1)] = abs_error(array, other)
    kept: dict[str, Any] = {}
    room = _MISMATCH_BYTES
    for name, array in sorted(arrays.items(), key=lambda item: item[1].nbytes):
        if not array.dtype.hasobject and (room := room - array.nbytes) >= 0:
            kept[name] = portable(array)
    np.savez(workdir / MISMATCH, **kept)
    return {MISMATCH: workdir / MISMATCH}


def save_unjudged(case: Case, output: Any, workdir: Path) -> dict[str, Path]:
    """The same for a case that a finding or an exception stopped, with as much of an output as there is."""
    expected = None
    with contextlib.suppress(Exception):  # the reference may be what raised
        expected = run_reference(case)
    return save_mismatch(case, output, expected, workdir)
