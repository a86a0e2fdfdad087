"""Turning an NTFF into metrics and a Perfetto trace, with `neuron-explorer`. This needs no core."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from trnlab.backends.neuron import failures
from trnlab.backends.neuron.process import describe, run_limited
from trnlab.backends.neuron.workbench import Workbench

Summary = Mapping[str, Any]

LOG_NAME = "explorer.log"
ENGINES = ("tensor", "vector", "scalar", "gpsimd", "sync")
# Our metric -> the summary's field. Times there are in seconds, and every `*_percent` is a fraction.
TIMES = {"profile_total_us": "total_time", "profile_exec_us": "total_exec_time"}
SHARES = {f"profile_{engine}_pct": f"{engine}_engine_active_time_percent" for engine in ENGINES} | {
    "profile_dma_pct": "dma_active_time_percent",
    "profile_mfu_pct": "mfu_estimated_percent",
    "profile_hfu_pct": "hfu_estimated_percent",
    "profile_mbu_pct": "mbu_estimated_percent",
}
COUNTS = {
    f"profile_{name}": name
    for name in (
        "hbm_read_bytes",
        "hbm_write_bytes",
        "spill_save_bytes",
        "spill_reload_bytes",
        "dma_transfer_count",
        "hardware_flops",
    )
}


def parse_summaries(text: str) -> list[Summary]:
    """The entries of `--output-format=summary-json` that describe a device's run of a NEFF."""
    entries = json.loads(text).values()
    return [entry for entry in entries if isinstance(entry, dict) and (entry.get("total_time") or 0) > 0]


def profile_metrics(summaries: Sequence[Summary]) -> dict[str, float]:
    """The metrics of these runs, one after another. A field that any of them lacks is left out."""

    def known(fields: Mapping[str, str]) -> dict[str, str]:
        return {name: field for name, field in fields.items() if all(s.get(field) is not None for s in summaries)}

    if not summaries:
        return {}
    total = sum(summary["total_time"] for summary in summaries)
    metrics = {name: 1e6 * sum(s[field] for s in summaries) for name, field in known(TIMES).items()}
    metrics |= {name: float(sum(s[field] for s in summaries)) for name, field in known(COUNTS).items()}
    for name, field in known(SHARES).items():
        metrics[name] = 100 * sum(s[field] * s["total_time"] for s in summaries) / total
    return metrics


def read_trace(bench: Workbench, neff: Path, ntff: Path) -> list[Summary]:
    """Keep a kernel's trace, and decode it. Raises StageError if there is none, or it does not decode."""
    _keep_traces(bench, [ntff])
    return _decode(bench, ["-n", neff, "-s", ntff], ntff.parent)


def read_session(bench: Workbench, session: Path) -> list[Summary]:
    """The same for the NEFFs and traces of a PyTorch profile."""
    bench.keep(*sorted(session.rglob("*.neff")))
    _keep_traces(bench, sorted(session.rglob("*.ntff")))
    return _decode(bench, ["-d", session], session.parent)


def view(bench: Workbench, arguments: Sequence[str | Path], folder: Path, stdout: Any = None) -> bool:
    """Whether `neuron-explorer view` succeeded. Without a format among the arguments, it would serve for ever."""
    command = [bench.toolkit.explorer, "view", *arguments]
    with (folder / LOG_NAME).open("a") as log:
        print(describe(command, {}), file=log, flush=True)
        status = run_limited(command, folder, os.environ, bench.limit_s, stdout or log, log)
        if status is None:
            print(f"no answer within {bench.limit_s:g} s", file=log)
    bench.keep(folder / LOG_NAME)
    return status == 0


def _keep_traces(bench: Workbench, traces: list[Path]) -> None:
    if not any(trace.is_file() and trace.stat().st_size for trace in traces):
        raise failures.StageError(failures.EMPTY_TRACE, "the traced run left no NTFF, or an empty one", "trace")
    bench.keep(*traces)


def _decode(bench: Workbench, source: list[str | Path], folder: Path) -> list[Summary]:
    summary, arguments = folder / "summary.json", [*source, "--output-format=summary-json"]
    with summary.open("w") as file:
        summarised = view(bench, arguments, folder, file)
    bench.keep(summary)
    try:
        summaries = parse_summaries(summary.read_text(errors="replace")) if summarised else []
    except (ValueError, AttributeError, TypeError):
        summaries = []
    if not summaries:
        said = (folder / LOG_NAME).read_text(errors="replace").strip().rpartition("\n")[2]
        evidence = f"neuron-explorer gave no profile metrics ({said[:300]}): see {folder.name}/{LOG_NAME}"
        call = shlex.join(["neuron-explorer", "view", *map(str, arguments)])
        raise failures.StageError(failures.UNDECODED, evidence, "decode", call)
    converted = view(bench, [*source, "--output-format=perfetto"], folder)
    timelines = sorted(folder.rglob("*.pftrace"))
    bench.keep(*timelines)
    if not (converted and timelines):
        bench.warnings.append(f"neuron-explorer made no Perfetto trace: see {folder.name}/{LOG_NAME}")
    return summaries
