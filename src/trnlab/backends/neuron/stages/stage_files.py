"""The files that the lab and the stages exchange. Arrays travel as raw bytes, since `.npy` cannot describe bfloat16."""

from __future__ import annotations

import ctypes
import json
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy the names of bfloat16 and the FP8 types)
import numpy as np

PR_SET_PDEATHSIG = 1
NARROWER = {"int64": "int32", "uint64": "uint32", "float64": "float32"}
PROGRESS_NAME = "progress.json"

_progress: dict[str, Any] = {}


def narrow(array: np.ndarray) -> np.ndarray:
    """Kernels take no 64-bit tensors: the frameworks narrow them on the way, and so does the simulator."""
    return array.astype(NARROWER.get(array.dtype.name, array.dtype), copy=False)


def write_array(path: Path, array: np.ndarray) -> dict[str, Any]:
    path.write_bytes(array.tobytes())
    dtype = array.dtype.str if array.dtype.type is np.void else array.dtype.name
    return {"file": str(path.absolute()), "shape": array.shape, "dtype": dtype}


def read_array(entry: dict[str, Any]) -> np.ndarray:
    return np.fromfile(entry["file"], np.uint8).view(entry["dtype"]).reshape(entry["shape"])


def begin(stage: str, call: str) -> None:
    """Note what is about to happen, and the SDK's call that does it."""
    _note(stage=stage, call=call)


def secure(answer: dict[str, Any]) -> None:
    """Note the part of the answer that stands, whatever happens next."""
    _note(answer=answer)


def _note(**facts: Any) -> None:
    _progress.update(facts)
    draft = Path(f"{PROGRESS_NAME}.draft")
    draft.write_text(json.dumps(_progress))
    draft.replace(PROGRESS_NAME)


def serve(work: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    """Do the job of the working folder."""
    # A stage that outlived its worker would keep a core whose lock is already free.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    answer = work(json.loads(Path("job.json").read_text()))
    Path("answer.json").write_text(json.dumps(answer))
