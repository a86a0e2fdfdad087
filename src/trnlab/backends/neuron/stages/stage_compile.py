"""Compile one launch, leaving `kernel.neff` in NKI_ARTIFACTS_DIR.

NKI has no public call that only compiles. A kernel called with NumPy arrays is compiled and then run; where there is no
runtime the run fails, and the NEFF is kept all the same. So the NEFF's presence, not the call, tells of success.
"""

from __future__ import annotations

import sys
import time
import traceback
from typing import Any

import stage_bundle
import stage_files

EXPECTED_ENDING = "nki.runtime is not available"


def compile_launch(job: dict[str, Any]) -> dict[str, Any]:
    with stage_bundle.opened(job["bundle"]) as launch:
        kernel, args, kwargs = launch
    call = f"kernel[{job['lnc']}](*numpy_arguments)"
    stage_files.begin("compile", call)
    started = time.perf_counter()
    try:
        kernel[job["lnc"]](*args, **kwargs)
        ending = "ran"
    except Exception as error:
        ending = f"{type(error).__name__}: {error}"
        if EXPECTED_ENDING not in ending:
            traceback.print_exc()
            print(*ending.split(), file=sys.stderr)  # the last line of the output is what the user is shown
    return {"seconds": time.perf_counter() - started, "ending": ending, "call": call}


if __name__ == "__main__":
    stage_files.serve(compile_launch)
