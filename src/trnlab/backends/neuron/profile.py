"""Turning an NTFF into metrics and a Perfetto trace, with `neuron-explorer`. This needs no core."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from trnlab.backends.neuron import failures
from trnlab.backends.neuron.process import run_limited
from trnlab.backends.neuron.workbench import Workbench

Summary = Mapping[str, Any]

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
    """Keep a kernel's trace, and decode it."""
    _keep_traces(bench, [ntff])
    return _decode(bench, ["-n", neff, "-s", ntff], ntff.parent)


def read_session(bench: Workbench, session: Path) -> list[Summary]:
    """Keep the NEFFs and traces of a PyTorch profile, and decode them."""
    _keep_traces(bench, sorted(session.rglob("*.ntff")))
    bench.keep(*sorted(session.rglob("*.neff")))
    return _decode(bench, ["-d", session], session.parent)


def _keep_traces(bench: Workbench, traces: list[Path]) -> None:
    if not any(trace.is_file() and trace.stat().st_size for trace in traces):
        raise failures.StageError(failures.EMPTY_TRACE, "the traced run left no NTFF, or an empty one")
    bench.keep(*traces)


def _decode(bench: Workbench, source: list[str | Path], folder: Path) -> list[Summary]:
    """A trace that does not decode is a warning: the measurements stand, and the NTFF is kept for a later try."""
    summary, log = folder / "summary.json", folder / "explorer.log"

    def view(output_format: str, stdout: Any, stderr: Any) -> bool:
        # Without a format, `view` starts a web server and never ends.
        command = [bench.toolkit.explorer, "view", *source, f"--output-format={output_format}"]
        return run_limited(command, folder, os.environ, bench.limit_s, stdout, stderr) == 0

    with summary.open("w") as summary_file, log.open("w") as log_file:
        summarised = view("summary-json", summary_file, log_file)
        converted = view("perfetto", log_file, log_file)
    timelines = sorted(folder.rglob("*.pftrace"))
    bench.keep(summary, log, *timelines)
    if not (converted and timelines):
        bench.warnings.append(f"neuron-explorer made no Perfetto trace: see {folder.name}/{log.name}")
    try:
        summaries = parse_summaries(summary.read_text(errors="replace")) if summarised else []
    except (ValueError, AttributeError):
        summaries = []
    if not summaries:
        bench.warnings.append(f"neuron-explorer gave no profile metrics: see {folder.name}/{log.name}")
    return summaries
