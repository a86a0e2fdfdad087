"""Run a NEFF as one rank of several. The runtime makes it wait for the others, so it ends when one of them fails."""

from __future__ import annotations

import os
import sys
import threading
from pathlib import Path
from typing import Any

import stage_files
import stage_run

POLL_S = 0.1


def run_rank(job: dict[str, Any]) -> dict[str, Any]:
    threading.Thread(target=_end_when_told, args=(Path(job["give_up"]),), daemon=True).start()
    return stage_run.run_neff(job)


def _end_when_told(signal: Path) -> None:
    while not signal.exists():
        threading.Event().wait(POLL_S)
    print("another rank has failed", file=sys.stderr, flush=True)
    os._exit(1)


if __name__ == "__main__":
    stage_files.serve(run_rank)
